//! Which files of a crate name items that which others define.
//!
//! Tests and re-exports import nothing. A method call is not seen, as that would take the compiler.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{Attribute, Item, ItemUse, Macro, UseTree, Visibility};

/// A path such as `crate::a::B`, or a module's own from the crate's root.
type Segments = Vec<String>;

/// Ends the search where an alias has the name of the crate that it comes from.
const MAX_ALIASES: usize = 8;

pub struct Graph {
    pub imports: BTreeMap<String, BTreeSet<String>>,
}

impl Graph {
    pub fn read(root: &Path) -> Self {
        let (mut folders, mut sources) = (vec![root.to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.file_stem().is_some_and(|stem| stem == "tests") {
                    continue;
                } else if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|extension| extension == "rs") {
                    let file = path.strip_prefix(root).unwrap().display().to_string();
                    sources.push((file, fs::read_to_string(path).unwrap()));
                }
            }
        }
        Self::parse(sources.iter().map(|(file, source)| (file.as_str(), source.as_str())))
    }

    pub fn parse<'a>(sources: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let modules =
            sources.into_iter().map(|(file, source)| (module_path(file), Module::parse(file, source)));
        let modules = Modules(modules.collect());
        let imports = modules.0.iter().map(|(at, module)| {
            let files =
                module.named.iter().filter_map(|path| match modules.resolve(at, path, MAX_ALIASES)? {
                    Target::Item(owner) if owner != *at => Some(modules.0.get(&owner)?.file.clone()),
                    Target::Item(_) | Target::Module(_) => None,
                });
            (module.file.clone(), files.collect())
        });
        Self { imports: imports.collect() }
    }

    /// Each as `a.rs -> b.rs -> a.rs`.
    pub fn circles(&self) -> Vec<String> {
        let (mut seen, mut circles) = (BTreeSet::new(), Vec::new());
        for file in self.imports.keys() {
            self.search(file, &mut Vec::new(), &mut seen, &mut circles);
        }
        circles
    }

    fn search<'a>(
        &'a self,
        file: &'a str,
        chain: &mut Vec<&'a str>,
        seen: &mut BTreeSet<&'a str>,
        circles: &mut Vec<String>,
    ) {
        if let Some(start) = chain.iter().position(|earlier| *earlier == file) {
            circles.push(format!("{} -> {file}", chain[start..].join(" -> ")));
        } else if seen.insert(file) {
            chain.push(file);
            self.imports[file].iter().for_each(|next| self.search(next, chain, seen, circles));
            chain.pop();
        }
    }
}

fn module_path(file: &str) -> Segments {
    let segments = file.trim_end_matches(".rs").split('/');
    segments.filter(|segment| *segment != "mod" && file != "lib.rs").map(str::to_owned).collect()
}

/// One file.
#[derive(Default)]
struct Module {
    file: String,
    defined: BTreeSet<String>,
    aliases: BTreeMap<String, Segments>,
    globs: Vec<Segments>,
    /// Every path in its code.
    named: BTreeSet<Segments>,
}

impl Module {
    fn parse(file: &str, source: &str) -> Self {
        let syntax = syn::parse_file(source).unwrap_or_else(|error| panic!("{file}: {error}"));
        let defined = syntax.items.iter().filter_map(defined_name).collect();
        let mut module = Self { file: file.to_owned(), defined, ..Self::default() };
        module.visit_file(&syntax);
        module
    }

    fn add_use(&mut self, mut path: Segments, tree: &UseTree, is_re_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_re_export);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(path.clone(), tree, is_re_export));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        path.extend((name != "self").then(|| name.to_string()));
        self.named.extend((!is_re_export).then(|| path.clone()));
        self.aliases.extend(alias.or(path.last().cloned()).map(|alias| (alias, path)));
    }
}

fn defined_name(item: &Item) -> Option<String> {
    let name = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        _ => return None,
    };
    Some(name.to_string())
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        if !is_for_tests(&item.attrs) {
            visit::visit_item_mod(self, item);
        }
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(Vec::new(), &item.tree, !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.named.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// syn leaves a macro's arguments as tokens.
    fn visit_macro(&mut self, call: &Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|letter: char| !letter.is_alphanumeric() && !"_:".contains(letter));
        let paths = words.filter(|word| word.contains("::"));
        self.named.extend(paths.map(|path| path.split("::").map(str::to_owned).collect()));
    }
}

struct Modules(BTreeMap<Segments, Module>);

enum Target {
    Module(Segments),
    /// With the module that defines it.
    Item(Segments),
}

impl Modules {
    /// `None` for a local name, or one from another crate.
    fn resolve(&self, from: &Segments, path: &[String], fuel: usize) -> Option<Target> {
        let mut at = from.clone();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ => match self.look_up(&at, name, index + 1 == path.len(), fuel) {
                    Some(Target::Module(module)) => at = module,
                    // A macro made it.
                    None if index > 0 && !self.0.get(&at)?.aliases.contains_key(name) => {
                        return Some(Target::Item(at));
                    }
                    item => return item,
                },
            }
        }
        Some(Target::Module(at))
    }

    /// A function may have the name of a module. Only at the end of a path is the function meant.
    fn look_up(&self, at: &Segments, name: &str, is_last: bool, fuel: usize) -> Option<Target> {
        let (module, fuel) = (self.0.get(at)?, fuel.checked_sub(1)?);
        let child = Some([&at[..], &[name.to_owned()]].concat()).filter(|child| self.0.contains_key(child));
        if let Some(child) = child.clone().filter(|_| !is_last) {
            return Some(Target::Module(child));
        }
        if module.defined.contains(name) {
            return Some(Target::Item(at.clone()));
        }
        if let Some(path) = module.aliases.get(name) {
            return self.resolve(at, path, fuel).or(child.map(Target::Module));
        }
        child.map(Target::Module).or_else(|| {
            let mut globs =
                module.globs.iter().filter(|glob| glob.first().is_some_and(|first| first != name));
            globs.find_map(|glob| match self.resolve(at, glob, fuel)? {
                Target::Module(source) => self.look_up(&source, name, is_last, fuel),
                Target::Item(_) => None,
            })
        })
    }
}
