//! Just enough XML to read moto's replies and to edit them in passing.

use std::ops::Range;

use roxmltree::{Document, Node};

#[derive(Clone, Debug)]
pub struct Xml(pub String);

impl Xml {
    /// Every element at the end of a path such as `instancesSet/item`, however deep that begins.
    pub fn all(&self, path: &str) -> Vec<Xml> {
        self.ranges(path).into_iter().map(|range| Xml(self.0[range].to_owned())).collect()
    }

    /// The text of the outermost such element, empty if there is none.
    pub fn text(&self, path: &str) -> String {
        let Ok(document) = Document::parse(&self.0) else { return String::new() };
        let found = document.descendants().filter(|node| is_at(*node, path));
        let outermost = found.min_by_key(|node| node.ancestors().count());
        outermost.and_then(|node| node.text()).unwrap_or_default().to_owned()
    }

    /// Replaces each such element for which `replacement` has one.
    pub fn replace(&mut self, path: &str, replacement: impl Fn(&Xml) -> Option<String>) {
        for range in self.ranges(path).into_iter().rev() {
            if let Some(text) = replacement(&Xml(self.0[range.clone()].to_owned())) {
                self.0.replace_range(range, &text);
            }
        }
    }

    fn ranges(&self, path: &str) -> Vec<Range<usize>> {
        let Ok(document) = Document::parse(&self.0) else { return Vec::new() };
        document.descendants().filter(|node| is_at(*node, path)).map(|node| node.range()).collect()
    }
}

fn is_at(node: Node, path: &str) -> bool {
    let mut names = node.ancestors().map(|node| node.tag_name().name());
    node.is_element() && path.rsplit('/').all(|wanted| names.next() == Some(wanted))
}
