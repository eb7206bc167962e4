//! A frame as lines of text. Colour only repeats what the words say.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use slipway_join::text::printable;
use slipway_planner::Resources;
use termion::color::{self, Fg};
use termion::style;

use super::frame::{Frame, NodeHealth, NodeRow};

const SIZE_OF_A_PIPE: (u16, u16) = (200, 24);
/// From this width on, bars are longer and each state has its sentence.
const WIDE: usize = 120;
const SHORTEST_STATE: usize = 16;
const PENDING_ROWS: usize = 4;

#[derive(Clone, Copy)]
pub(super) struct Canvas {
    pub width: usize,
    pub height: usize,
    pub has_colour: bool,
}

/// Only the nodes scroll.
pub(super) struct Lines {
    head: Vec<String>,
    nodes: Vec<String>,
    foot: Vec<String>,
}

/// The widths of a table's columns.
#[derive(Clone, Copy)]
struct Columns {
    name: usize,
    server_type: usize,
    bar: usize,
}

impl Canvas {
    pub fn of_stdout() -> Self {
        let is_terminal = std::io::stdout().is_terminal();
        let size = termion::terminal_size().ok().filter(|size| is_terminal && size.0 > 0);
        let (columns, rows) = size.unwrap_or(SIZE_OF_A_PIPE);
        let has_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        // Clearing the rest of a full line would erase its last character.
        Self { width: usize::from(columns) - 1, height: rows.into(), has_colour }
    }

    pub fn draw(self, frame: &Frame) -> Lines {
        let columns = Columns::fitting(frame, self.width);
        let warning = frame.warning.iter().map(|warning| self.line(Fg(color::Red), warning));
        let header =
            self.line(style::Bold, &columns.row(["NODE", "TYPE", "CPU", "MEMORY", "MONTH", "STATE"]));
        let summary = [self.line(style::Bold, &summary(frame))].into_iter();
        Lines {
            head: summary.chain(warning).chain([String::new(), header]).collect(),
            nodes: frame.nodes.iter().map(|node| self.node(columns, node)).collect(),
            foot: [self.line(style::Bold, &columns.total(frame))]
                .into_iter()
                .chain(self.pending(frame))
                .collect(),
        }
    }

    fn node(self, columns: Columns, node: &NodeRow) -> String {
        let reason = &*node.state.reason;
        let mut state = match node.health {
            NodeHealth::NotReady if reason != "NotReady" => format!("NotReady, {reason}"),
            _ => reason.to_owned(),
        };
        if self.width >= WIDE - 1 {
            state += &format!(": {}", node.state.message);
        }
        let [cpu, memory] = columns.bars(&node.requested, &node.allocatable);
        let price = node.price.as_ref().map_or("-".to_owned(), |price| format!("{:.2}", price.monthly));
        let row = columns.row([&node.name, &node.server_type, &cpu, &memory, &price, &state]);
        match node.health {
            NodeHealth::Ready => self.line(Fg(color::Green), &row),
            NodeHealth::Changing => self.line(Fg(color::Yellow), &row),
            NodeHealth::NotReady => self.line(Fg(color::Red), &row),
        }
    }

    /// One row for all the pods that wait for the same reason.
    fn pending(self, frame: &Frame) -> Vec<String> {
        let mut reasons = BTreeMap::<_, (_, usize)>::new();
        for pod in &frame.pending {
            reasons.entry((&pod.reason, &pod.message)).or_insert((pod, 0)).1 += 1;
        }
        let unshown: usize = reasons.values().skip(PENDING_ROWS).map(|(_, count)| count).sum();
        let rows = reasons.into_values().take(PENDING_ROWS).flat_map(|(pod, count)| {
            let others = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            let why = if pod.message.is_empty() { "the scheduler has yet to see it" } else { &pod.message };
            let name = format!("Pending: {}/{}{others}", pod.namespace, pod.name);
            [self.line(Fg(color::Yellow), &name), format!("  {}", cut(why, self.width.saturating_sub(2)))]
        });
        let rest = (unshown > 0).then(|| cut(&format!("Pending for other reasons: {unshown}"), self.width));
        (!frame.pending.is_empty()).then(String::new).into_iter().chain(rows).chain(rest).collect()
    }

    fn line(self, paint: impl std::fmt::Display, text: &str) -> String {
        let text = cut(text, self.width);
        if self.has_colour { format!("{paint}{text}{}", style::Reset) } else { text }
    }
}

impl Columns {
    fn fitting(frame: &Frame, width: usize) -> Self {
        let widest =
            |cell: fn(&NodeRow) -> &str| frame.nodes.iter().map(|it| cell(it).len()).fold(5, usize::max);
        let bar = if width >= WIDE - 1 { 12 } else { 7 };
        let others = Self { name: 0, server_type: widest(|node| &node.server_type).min(14), bar };
        let room = width.saturating_sub(others.row([""; 6]).len() + SHORTEST_STATE);
        Self { name: widest(|node| &node.name).min(room.max(12)), ..others }
    }

    fn row(self, [name, server_type, cpu, memory, price, state]: [&str; 6]) -> String {
        // The end of a name is what tells it from its neighbours.
        let excess = name.chars().count().saturating_sub(self.name);
        let name = if excess > 0 {
            format!("…{}", String::from_iter(name.chars().skip(excess + 1)))
        } else {
            name.to_owned()
        };
        let (names, types, bars) = (self.name, self.server_type, self.bar + " 100%".len());
        format!("{name:names$}  {server_type:types$.types$}  {cpu:bars$}  {memory:bars$} {price:>7}  {state}")
    }

    fn bars(self, requested: &Resources, allocatable: &Resources) -> [String; 2] {
        ["cpu", "memory"].map(|name| match allocatable.amount(name) {
            ..=0 => "-".to_owned(),
            whole => {
                let share = requested.amount(name) as f64 / whole as f64;
                let filled = ((share * self.bar as f64).round() as usize).min(self.bar);
                format!("{}{} {:3.0}%", "█".repeat(filled), "░".repeat(self.bar - filled), share * 100.0)
            }
        })
    }

    fn total(self, frame: &Frame) -> String {
        let (mut requested, mut allocatable) = (Resources::default(), Resources::default());
        for node in &frame.nodes {
            requested += &node.requested;
            allocatable += &node.allocatable;
        }
        let [cpu, memory] = self.bars(&requested, &allocatable);
        let (price, currency) = match Vec::from_iter(frame.prices()).as_slice() {
            [(currency, (_, monthly))] => (format!("{monthly:.2}"), currency.to_string()),
            _ => Default::default(),
        };
        self.row(["total", "", &cpu, &memory, &price, &currency])
    }
}

impl Lines {
    pub fn whole(self) -> Vec<String> {
        [self.head, self.nodes, self.foot].concat()
    }

    /// Also brings `scroll` back into range.
    pub fn within(mut self, height: usize, scroll: &mut usize) -> Vec<String> {
        let count = self.nodes.len();
        if self.head.len() + count + self.foot.len() > height {
            self.foot.truncate((height / 3).max(1));
            let room = height.saturating_sub(self.head.len() + self.foot.len() + 1).max(1).min(count);
            *scroll = (*scroll).min(count - room);
            self.nodes = self.nodes.into_iter().skip(*scroll).take(room).collect();
            let position = format!("({} to {} of {count})", *scroll + 1, *scroll + room);
            self.nodes.extend((room < count).then_some(position));
        } else {
            *scroll = 0;
        }
        self.whole().into_iter().take(height).collect()
    }
}

fn summary(frame: &Frame) -> String {
    let prices = frame.prices().into_iter().map(|(currency, (hourly, monthly))| {
        format!("   {currency}: {hourly:.4} an hour, {monthly:.2} a month")
    });
    format!(
        "Nodes: {}   Pending pods: {}{}",
        frame.nodes.len(),
        frame.pending.len(),
        String::from_iter(prices)
    )
}

/// Names and messages may come from nodes and pods, so they lose whatever would steer a terminal.
fn cut(text: &str, width: usize) -> String {
    let text = printable(&text.replace('\n', " "), usize::MAX);
    match text.chars().count() > width {
        true => text.chars().take(width.saturating_sub(1)).chain(['…']).collect(),
        false => text,
    }
}

#[cfg(test)]
mod tests {
    use slipway_planner::{Money, Price};

    use super::*;
    use crate::cli::commands::status::PendingPod;
    use crate::report::status::MachineReason;

    const NARROW: Canvas = Canvas { width: 79, height: 24, has_colour: false };

    fn node(name: &str, cpu_millis: i64, health: NodeHealth, reason: &str) -> NodeRow {
        let size = |cpu_millis, memory_bytes| Resources { cpu_millis, memory_bytes, ..Resources::default() };
        let (hourly, monthly) = (Money(9_600), Money(5_990_000));
        NodeRow {
            name: name.into(),
            server_type: "cx23".into(),
            requested: size(cpu_millis, 1),
            allocatable: if health == NodeHealth::Changing { size(0, 0) } else { size(2000, 4) },
            price: Some(Price { currency: "EUR".into(), hourly, monthly, billed_by_the_hour: true }),
            state: MachineReason { reason: reason.into(), message: String::new() },
            health,
        }
    }

    #[test]
    fn all_is_told_in_80_columns_and_without_colour() {
        let nodes = vec![
            node("workers-b7xk2mq9cd", 2000, NodeHealth::Ready, "NoRoomElsewhere"),
            node("a-pool-with-a-long-name-x2k4p5d9c7", 1000, NodeHealth::NotReady, "TooManyNotReady"),
            node("workers-zz9q4", 0, NodeHealth::Changing, "RequestingToken"),
        ];
        let pod = |name: &str| PendingPod {
            namespace: "shop".into(),
            name: name.into(),
            reason: String::new(),
            message: "no\u{1b}[2J room".into(),
        };
        let frame = Frame { nodes, pending: vec![pod("web-1"), pod("web-2")], warning: None };
        let expected = [
            "Nodes: 3   Pending pods: 2   EUR: 0.0288 an hour, 17.97 a month",
            "",
            "NODE                TYPE   CPU           MEMORY         MONTH  STATE",
            "workers-b7xk2mq9cd  cx23   ███████ 100%  ██░░░░░  25%    5.99  NoRoomElsewhere",
            "…g-name-x2k4p5d9c7  cx23   ████░░░  50%  ██░░░░░  25%    5.99  NotReady, TooMa…",
            "workers-zz9q4       cx23   -             -               5.99  RequestingToken",
            "total                      █████░░  75%  ███░░░░  38%   17.97  EUR",
            "",
            "Pending: shop/web-1 and 1 more",
            r"  no\u{1b}[2J room",
        ];
        assert_eq!(NARROW.draw(&frame).whole(), expected);
    }

    #[test]
    fn many_nodes_scroll_between_the_header_and_the_total_in_a_terminal_of_any_size() {
        let nodes = (0..100).map(|index| node(&format!("node-{index}"), 0, NodeHealth::Ready, "Unneeded"));
        let (frame, mut scroll) = (Frame { nodes: nodes.collect(), ..Frame::default() }, 500);
        let lines = NARROW.draw(&frame).within(24, &mut scroll);
        assert_eq!((lines.len(), scroll, &*lines[22]), (24, 81, "(82 to 100 of 100)"));
        assert!(lines[21].starts_with("node-99") && lines[23].starts_with("total"));
        for size in 0..6 {
            assert_eq!(Canvas { width: size, ..NARROW }.draw(&frame).within(size, &mut scroll).len(), size);
        }
    }
}
