//! The live view's graphs of each socket's recent figures.

use std::collections::{BTreeMap, VecDeque};

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::widgets::Sparkline;

use super::figures::{Figure, Socket};
use super::text::{GIGA, PERCENT, number};
use crate::reports::table::printable;

/// How many updates are remembered.
const HISTORY_LENGTH: usize = 120;
/// Unicode has block characters for each eighth of a line's height.
const STEPS_PER_LINE: u64 = 8;
const SOCKET_TITLE: &str = "SOCKET";

/// One column of graphs.
struct Graph {
    title: &'static str,
    colour: Color,
    unit: f64,
    figure: fn(&Socket) -> Figure,
    /// Gives the line under the graph, if there is one.
    caption: fn(&Socket) -> Option<String>,
}

const GRAPHS: [Graph; 5] = [
    Graph {
        title: "MEMORY GB/s",
        colour: Color::Cyan,
        unit: GIGA,
        figure: |socket| socket.bandwidth,
        caption: reads_and_writes,
    },
    Graph {
        title: "PACKAGE W",
        colour: Color::Yellow,
        unit: 1.0,
        figure: |socket| socket.power,
        caption: dram_power,
    },
    Graph {
        title: "GFLOP/s",
        colour: Color::Green,
        unit: GIGA,
        figure: |socket| socket.flops,
        caption: |_| None,
    },
    Graph {
        title: "IPC",
        colour: Color::Magenta,
        unit: 1.0,
        figure: |socket| socket.ipc,
        caption: |_| None,
    },
    Graph {
        title: "CLOCK GHz",
        colour: Color::Blue,
        unit: GIGA,
        figure: |socket| socket.clock,
        caption: busy_share,
    },
];

fn reads_and_writes(socket: &Socket) -> Option<String> {
    socket.read?;
    Some(format!("r {} w {}", number(socket.read, GIGA), number(socket.written, GIGA)))
}

fn dram_power(socket: &Socket) -> Option<String> {
    socket.dram_power?;
    Some(format!("DRAM {} W", number(socket.dram_power, 1.0)))
}

fn busy_share(socket: &Socket) -> Option<String> {
    socket.busy?;
    Some(format!("{}% busy", number(socket.busy, PERCENT)))
}

/// One socket's value for each of [`GRAPHS`] at one update.
type Values = [Option<f64>; GRAPHS.len()];

const NO_VALUES: Values = [None; GRAPHS.len()];

/// The recent values of every socket.
#[derive(Default)]
pub struct Graphs {
    /// Each socket's values, by its id, with the newest first.
    history: BTreeMap<String, VecDeque<Values>>,
}

impl Graphs {
    /// Moves every graph on by one update. A socket that is not among `sockets` gets a gap.
    pub fn advance(&mut self, sockets: &[Socket]) {
        for past in self.history.values_mut() {
            past.truncate(HISTORY_LENGTH - 1);
            past.push_front(NO_VALUES);
        }
        for socket in sockets {
            let past = self.history.entry(socket.id.clone()).or_insert(VecDeque::from([NO_VALUES]));
            past[0] = GRAPHS.map(|graph| (graph.figure)(socket).map(|amount| amount.value));
        }
    }

    /// Draws a line of titles, and then a row of graphs of `row_height` lines for each socket.
    pub fn draw(&self, frame: &mut Frame, area: Rect, sockets: &[Socket], row_height: u16) {
        let mut widths = vec![Length(SOCKET_TITLE.len() as u16)];
        widths.extend([Fill(1); GRAPHS.len()]);
        let columns = Layout::horizontal(widths).spacing(1);
        let mut heights = vec![Length(1)];
        heights.extend(vec![Length(row_height); sockets.len()]);
        let rows = Layout::vertical(heights).split(area);

        let titles = columns.split(rows[0]);
        frame.render_widget(SOCKET_TITLE.bold(), titles[0]);
        for (graph, cell) in GRAPHS.iter().zip(&titles[1..]) {
            frame.render_widget(graph.title.bold(), *cell);
        }
        for (socket, row) in sockets.iter().zip(&rows[1..]) {
            let cells = columns.split(*row);
            frame.render_widget(printable(&socket.id), cells[0]);
            for (column, cell) in cells[1..].iter().enumerate() {
                self.draw_cell(frame, *cell, socket, column);
            }
        }
    }

    /// Draws a socket's current figure, its graph and its caption, one under the other.
    fn draw_cell(&self, frame: &mut Frame, area: Rect, socket: &Socket, column: usize) {
        let graph = &GRAPHS[column];
        let [figure_area, bar_area, caption_area] =
            Layout::vertical([Length(1), Fill(1), Length(1)]).areas(area);
        let figure = number((graph.figure)(socket), graph.unit);
        frame.render_widget(figure.fg(graph.colour).bold(), figure_area);
        let bars = self.bars(&socket.id, column, bar_area);
        frame.render_widget(bars.style(Style::new().fg(graph.colour)), bar_area);
        frame.render_widget((graph.caption)(socket).unwrap_or_default().dim(), caption_area);
    }

    /// The scale runs from zero to the highest value in view on any socket, so that sockets compare.
    fn bars(&self, socket: &str, column: usize, area: Rect) -> Sparkline<'_> {
        let mut highest: f64 = 0.0;
        for past in self.history.values() {
            for value in values_in_view(past, column, area).into_iter().flatten() {
                highest = highest.max(value);
            }
        }
        let steps = u64::from(area.height) * STEPS_PER_LINE;
        let mut heights = Vec::new();
        for value in values_in_view(&self.history[socket], column, area) {
            // Even zero gets one step, so that only what was not measured is blank.
            heights
                .push(value.map(|value| ((value / highest * steps as f64).round() as u64).max(1)));
        }
        Sparkline::default().data(heights).max(steps)
    }
}

/// As many of a column's latest values as fit into `area`, with the oldest first.
fn values_in_view(past: &VecDeque<Values>, column: usize, area: Rect) -> Vec<Option<f64>> {
    past.iter().take(area.width.into()).rev().map(|values| values[column]).collect()
}
