//! The live view's loop, which waits for keys and new figures.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};

use super::figures::Figures;
use super::screen::Screen;
use super::watch::Watch;

/// How long to wait for a key before looking for new figures.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Takes over the terminal, and shows new figures every `interval` until a key ends it.
pub fn run(mut watch: Watch, interval: Duration) -> Result<()> {
    let (sender, updates) = mpsc::sync_channel(1);
    // Readings are taken on a thread of their own, so that keys still work if the agent hangs.
    thread::spawn(move || {
        loop {
            thread::sleep(interval);
            if sender.send(watch.next()).is_err() {
                break;
            }
        }
    });
    let result = draw_until_quit(&mut ratatui::try_init()?, &updates);
    ratatui::restore();
    result
}

fn draw_until_quit(
    terminal: &mut DefaultTerminal,
    updates: &Receiver<Result<Figures>>,
) -> Result<()> {
    let mut screen = Screen::default();
    let mut needs_drawing = true;
    loop {
        if needs_drawing {
            terminal.draw(|frame| screen.draw(frame))?;
            needs_drawing = false;
        }
        if event::poll(POLL_INTERVAL)? {
            match event::read()? {
                Event::Key(key) if is_quit(key) => return Ok(()),
                Event::Key(_) => {}
                // The terminal may have been resized.
                _ => needs_drawing = true,
            }
        }
        match updates.try_recv() {
            Ok(update) => {
                screen.update(update);
                needs_drawing = true;
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => bail!("the readings stopped"),
        }
    }
}

fn is_quit(key: KeyEvent) -> bool {
    match key.code {
        KeyCode::Char('q' | 'Q') | KeyCode::Esc => true,
        KeyCode::Char('c') => key.modifiers == KeyModifiers::CONTROL,
        _ => false,
    }
}
