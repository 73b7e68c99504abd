//! Makes the README's picture: it takes the tour on a pseudo-terminal, up to the permission prompt,
//! and saves the screen as SVG. `scripts/screenshot.sh` runs it.

use std::fmt::Write;

use lanyard_testkit::{Terminal, World};
use vt100::{Cell, Color, Screen};

const SIZE: (u16, u16) = (104, 38);
const CELL: (u32, u32) = (9, 19);
const PADDING: u32 = 14;
const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#dde1e8";

fn main() {
    let [_, program, path] =
        <[String; 3]>::try_from(Vec::from_iter(std::env::args())).expect("usage: screenshot LANYARD FILE");
    let mut world = World::new(std::fs::canonicalize(program).expect("the program exists"));
    world.env.insert("COLORTERM".into(), "truecolor".into());
    let terminal = Terminal::start(&world.command(&["tour"]), SIZE, "1616/1818/1d1d");
    terminal.wait_for("1 of 3").press("enter").wait_for("2 of 3").press("enter").wait_for("3 of 3");
    terminal.press("tab").wait_for("Now fix it").press("enter").wait_for("[y once]");
    std::fs::write(path, svg(&terminal.screen())).expect("the file can be written");
}

fn svg(screen: &Screen) -> String {
    let (width, height) = (u32::from(SIZE.0) * CELL.0 + 2 * PADDING, u32::from(SIZE.1) * CELL.1 + 2 * PADDING);
    let (mut grounds, mut marks) = (String::new(), String::new());
    for row in 0..SIZE.1 {
        let cells: Vec<(u32, &Cell)> =
            (0..SIZE.0).filter_map(|column| Some((u32::from(column), screen.cell(row, column)?))).collect();
        let y = u32::from(row) * CELL.1;
        for run in cells
            .chunk_by(|(_, a), (_, b)| colours(a).1 == colours(b).1)
            .filter(|run| colours(run[0].1).1 != BACKGROUND)
        {
            let (x, width, fill) = (run[0].0 * CELL.0, run.len() as u32 * CELL.0, colours(run[0].1).1);
            let _ = writeln!(grounds, r#"<rect x="{x}" y="{y}" width="{width}" height="{}" fill="{fill}"/>"#, CELL.1);
        }
        let look = |cell: &Cell| (colours(cell).0, cell.bold(), cell.italic());
        for run in cells.chunk_by(|(_, a), (_, b)| look(a) == look(b)) {
            let (colour, bold, italic) = look(run[0].1);
            let (mut path, mut text, mut places) = (String::new(), String::new(), Vec::new());
            for (column, cell) in run.iter().filter(|(_, cell)| !cell.contents().trim().is_empty()) {
                match stroke(cell.contents()) {
                    Some(stroke) => _ = write!(path, "M{} {y}{stroke}", column * CELL.0),
                    None => {
                        text.push_str(&cell.contents().replace('&', "&amp;").replace('<', "&lt;"));
                        places.push((column * CELL.0).to_string());
                    }
                }
            }
            if !path.is_empty() {
                let _ = writeln!(marks, r#"<path d="{path}" fill="none" stroke="{colour}"/>"#);
            }
            if !text.is_empty() {
                let style = [(bold, r#" font-weight="bold""#), (italic, r#" font-style="italic""#)]
                    .map(|(is, style)| if is { style } else { "" });
                let _ = writeln!(
                    marks,
                    r#"<text x="{}" y="{}" fill="{colour}"{}>{text}</text>"#,
                    places.join(" "),
                    y + 14,
                    style.concat()
                );
            }
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}">
<title>Lanyard asks before an edit, with the diff and the rule in view</title>
<rect width="{width}" height="{height}" rx="10" fill="{BACKGROUND}"/>
<g transform="translate({PADDING} {PADDING})" font-family="'DejaVu Sans Mono', Menlo, Consolas, monospace" font-size="15">
{grounds}{marks}</g>
</svg>
"#
    )
}

/// Of the text and of what is behind it.
fn colours(cell: &Cell) -> (String, String) {
    let css = |colour, default: &str| match colour {
        Color::Rgb(red, green, blue) => format!("#{red:02x}{green:02x}{blue:02x}"),
        _ => default.to_owned(),
    };
    let (text, ground) = (css(cell.fgcolor(), FOREGROUND), css(cell.bgcolor(), BACKGROUND));
    if cell.inverse() { (ground, text) } else { (text, ground) }
}

/// Box characters are drawn as lines from the cell's corner, so that they join in any font.
fn stroke(character: &str) -> Option<&'static str> {
    Some(match character {
        "─" => "m0 9.5h9",
        "│" => "m4.5 0v19",
        "├" => "m4.5 0v19m0-9.5h4.5",
        "┤" => "m4.5 0v19m0-9.5h-4.5",
        "╭" => "m9 9.5q-4.5 0-4.5 4.5v5",
        "╮" => "m0 9.5q4.5 0 4.5 4.5v5",
        "╰" => "m9 9.5q-4.5 0-4.5-4.5v-5",
        "╯" => "m0 9.5q4.5 0 4.5-4.5v-5",
        _ => return None,
    })
}
