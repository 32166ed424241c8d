//! The live view.

use std::collections::{BTreeMap, VecDeque};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Text};
use ratatui::widgets::{Paragraph, Sparkline};
use ratatui::{DefaultTerminal, Frame};

use super::figures::{Figure, Figures, Socket};
use super::text::{self, GIGA, PERCENT, number};
use super::watch::Watch;
use crate::reports::table::printable;

const HISTORY: usize = 120;
const MAX_GRAPH_HEIGHT: usize = 4;
/// Lines that graphs leave for workloads, if there are that many.
const WORKLOAD_LINES: usize = 7;

struct Graph {
    title: &'static str,
    colour: Color,
    unit: f64,
    figure: fn(&Socket) -> Figure,
    /// The line under the graph.
    detail: fn(&Socket) -> Option<String>,
}

const GRAPHS: [Graph; 5] = [
    Graph {
        title: "MEMORY GB/s",
        colour: Color::Cyan,
        unit: GIGA,
        figure: |socket| socket.bandwidth,
        detail: |socket| {
            socket.read.map(|_| {
                format!("r {} w {}", number(socket.read, GIGA), number(socket.written, GIGA))
            })
        },
    },
    Graph {
        title: "PACKAGE W",
        colour: Color::Yellow,
        unit: 1.0,
        figure: |socket| socket.power,
        detail: |socket| {
            socket.dram_power.map(|_| format!("DRAM {} W", number(socket.dram_power, 1.0)))
        },
    },
    Graph {
        title: "GFLOP/s",
        colour: Color::Green,
        unit: GIGA,
        figure: |socket| socket.flops,
        detail: |_| None,
    },
    Graph {
        title: "IPC",
        colour: Color::Magenta,
        unit: 1.0,
        figure: |socket| socket.ipc,
        detail: |_| None,
    },
    Graph {
        title: "CLOCK GHz",
        colour: Color::Blue,
        unit: GIGA,
        figure: |socket| socket.clock,
        detail: |socket| socket.busy.map(|_| format!("{}% busy", number(socket.busy, PERCENT))),
    },
];

type Values = [Option<f64>; GRAPHS.len()];

/// Runs until a key ends it.
pub fn live(mut watch: Watch, interval: Duration) -> Result<()> {
    let (sender, updates) = mpsc::sync_channel(1);
    // On a thread of its own, so that an agent that hangs does not hang the keys.
    thread::spawn(move || {
        loop {
            thread::sleep(interval);
            if sender.send(watch.next()).is_err() {
                break;
            }
        }
    });
    let result = show(&mut ratatui::try_init()?, &updates);
    ratatui::restore();
    result
}

fn show(terminal: &mut DefaultTerminal, updates: &mpsc::Receiver<Result<Figures>>) -> Result<()> {
    let mut screen = Screen::default();
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        loop {
            if event::poll(Duration::from_millis(100))? {
                let Event::Key(key) = event::read()? else { break };
                match (key.code, key.modifiers) {
                    (KeyCode::Char('q' | 'Q') | KeyCode::Esc, _) => return Ok(()),
                    (KeyCode::Char('c'), KeyModifiers::CONTROL) => return Ok(()),
                    _ => {}
                }
            }
            match updates.try_recv() {
                Ok(update) => break screen.update(update),
                Err(mpsc::TryRecvError::Empty) => {}
                Err(mpsc::TryRecvError::Disconnected) => anyhow::bail!("the readings stopped"),
            }
        }
    }
}

#[derive(Default)]
pub struct Screen {
    latest: Option<Result<Figures>>,
    /// By socket, the newest first.
    history: BTreeMap<String, VecDeque<Values>>,
}

impl Screen {
    pub fn update(&mut self, update: Result<Figures>) {
        for past in self.history.values_mut() {
            past.truncate(HISTORY - 1);
            past.push_front(Default::default());
        }
        for socket in update.iter().flat_map(|figures| &figures.sockets) {
            let past = self
                .history
                .entry(socket.id.clone())
                .or_insert_with(|| [Default::default()].into());
            past[0] = GRAPHS.map(|graph| (graph.figure)(socket).map(|amount| amount.value));
        }
        self.latest = Some(update);
    }

    pub fn draw(&self, frame: &mut Frame) {
        let [title, origin, _, body] =
            Layout::vertical([Length(1), Length(1), Length(1), Fill(1)]).areas(frame.area());
        let [origin, help] = Layout::horizontal([Fill(1), Length(8)]).areas(origin);
        frame.render_widget(" q quits".dim(), help);
        let mut heading = Line::from("hwc-exporter top  ".bold());
        match &self.latest {
            None => frame.render_widget("Measuring…".dim(), origin),
            // Old figures would pass for current ones, so none are shown.
            Some(Err(cause)) => {
                let message = format!("{}; trying again", printable(&format!("{cause:#}")));
                frame.render_widget(Paragraph::new(message).red().wrap(Default::default()), body);
            }
            Some(Ok(figures)) => {
                if figures.simulated {
                    heading.extend([" SIMULATED ".black().on_yellow(), "  ".into()]);
                }
                heading.push_span(printable(&figures.machine));
                frame.render_widget(text::origin(figures).dim(), origin);
                self.draw_figures(frame, body, figures);
            }
        }
        frame.render_widget(heading, title);
    }

    fn draw_figures(&self, frame: &mut Frame, area: Rect, figures: &Figures) {
        let (gpus, notes) = (text::gpus(figures), text::notes(figures));
        let with_gap = |lines: usize| if lines == 0 { 0 } else { lines + 1 };
        let (gpu_lines, note_lines) = (with_gap(gpus.lines().count()), notes.lines().count());
        let reserved =
            gpu_lines + note_lines + with_gap(figures.workloads.len().min(WORKLOAD_LINES));
        // Each socket gets a line of figures, its graphs and a line of details, or else a table row.
        let count = figures.sockets.len().max(1);
        let each = (usize::from(area.height).saturating_sub(reserved + 2) / count)
            .min(MAX_GRAPH_HEIGHT + 2);
        let socket_lines = 2 + count * if each < 3 { 1 } else { each };
        let lines = |count: usize| Length(count.try_into().unwrap_or(u16::MAX));
        let [sockets, gpu_area, workloads, note_area] =
            Layout::vertical([lines(socket_lines), lines(gpu_lines), Fill(1), lines(note_lines)])
                .areas(area);
        if each < 3 {
            frame.render_widget(headed(text::sockets(figures)), sockets);
        } else {
            self.draw_graphs(frame, sockets, figures, each as u16);
        }
        frame.render_widget(headed(gpus), gpu_area);
        frame.render_widget(
            headed(text::workloads(figures, usize::from(workloads.height).saturating_sub(1))),
            workloads,
        );
        frame.render_widget(Text::from(notes).dim(), note_area);
    }

    fn draw_graphs(&self, frame: &mut Frame, area: Rect, figures: &Figures, each: u16) {
        let columns =
            Layout::horizontal([Length(6)].into_iter().chain(GRAPHS.map(|_| Fill(1)))).spacing(1);
        let rows = Layout::vertical(
            [Length(1)].into_iter().chain(figures.sockets.iter().map(|_| Length(each))),
        )
        .split(area);
        let titles = ["SOCKET"].into_iter().chain(GRAPHS.map(|graph| graph.title));
        for (title, cell) in titles.zip(columns.split(rows[0]).iter()) {
            frame.render_widget(title.bold(), *cell);
        }
        for (socket, row) in figures.sockets.iter().zip(&rows[1..]) {
            let cells = columns.split(*row);
            frame.render_widget(printable(&socket.id), cells[0]);
            for (index, (graph, cell)) in GRAPHS.iter().zip(&cells[1..]).enumerate() {
                let [value, bars, detail] =
                    Layout::vertical([Length(1), Fill(1), Length(1)]).areas(*cell);
                frame.render_widget(
                    number((graph.figure)(socket), graph.unit).fg(graph.colour).bold(),
                    value,
                );
                frame.render_widget(
                    self.bars(&socket.id, index, bars).style(Style::new().fg(graph.colour)),
                    bars,
                );
                frame.render_widget((graph.detail)(socket).unwrap_or_default().dim(), detail);
            }
        }
    }

    /// From zero to the highest value in view on any socket, so that sockets can be compared.
    fn bars(&self, socket: &str, graph: usize, area: Rect) -> Sparkline<'_> {
        let in_view = |past: &VecDeque<Values>| -> Vec<_> {
            past.iter().take(area.width.into()).rev().map(|values| values[graph]).collect()
        };
        let highest = self.history.values().flat_map(in_view).flatten().fold(0.0, f64::max);
        // A cell has eight steps. Even zero gets one, so that only what is absent is blank.
        let steps = u64::from(area.height) * 8;
        let height = |value: f64| ((value / highest * steps as f64).round() as u64).max(1);
        let heights = in_view(&self.history[socket]).into_iter().map(|value| value.map(height));
        Sparkline::default().data(heights).max(steps)
    }
}

/// A table, with its first line in bold.
fn headed(table: String) -> Text<'static> {
    let mut text = Text::from(table);
    if let Some(header) = text.lines.first_mut() {
        header.style = Style::new().bold();
    }
    text
}
