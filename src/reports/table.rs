//! Tables for the terminal.

use comfy_table::{Table, presets};

/// Aligns columns under a header. Control characters are escaped, since users choose some cells.
pub fn render(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// The same text, escaped so that it cannot move the cursor, restyle a terminal or reorder a line.
/// All else stays, including the combining marks, joiners and spaces that many scripts need.
pub fn printable(text: &str) -> String {
    let mut printable = String::new();
    for character in text.chars() {
        if character.is_control() || changes_layout(character) {
            printable.extend(character.escape_debug());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// Whether a character acts on the text around it, although it is not a control character.
fn changes_layout(character: char) -> bool {
    match character {
        // These are the marks, embeddings, overrides and isolates that set the direction.
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
            true
        }
        // These end a line or a paragraph.
        '\u{2028}' | '\u{2029}' => true,
        // These switch mirroring and the shapes of digits, or hide text as an annotation.
        '\u{206a}'..='\u{206f}' | '\u{fff9}'..='\u{fffb}' => true,
        _ => false,
    }
}
