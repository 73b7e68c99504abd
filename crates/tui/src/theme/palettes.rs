//! The built-in themes. Those other than Lanyard's take their colours from the schemes of the same name.

use super::{Color, Ink, Mode, Rgb};

const INKS: [Ink; 10] = [
    Ink::Background,
    Ink::Text,
    Ink::Muted,
    Ink::Primary,
    Ink::Secondary,
    Ink::Accent,
    Ink::Error,
    Ink::Warning,
    Ink::Success,
    Ink::Info,
];

/// A colour for each of [`INKS`].
type Palette = [u32; 10];

const DARK: Palette =
    [0x16181d, 0xdde1e8, 0x8b93a1, 0x6cb0f5, 0xf0a070, 0xc49bf2, 0xf27d7d, 0xe8bd68, 0x84cf8c, 0x62c9c9];
const LIGHT: Palette =
    [0xffffff, 0x20242c, 0x656d7a, 0x1560bd, 0xb04a10, 0x7c3fc4, 0xc62828, 0x8f6100, 0x1d7a2b, 0x0b7480];

/// Each with its dark palette and, if it has one, its light palette.
#[rustfmt::skip]
const NAMED: [(&str, Palette, Option<Palette>); 12] = [
    ("catppuccin",
        [0x1e1e2e, 0xcdd6f4, 0x9399b2, 0x89b4fa, 0xfab387, 0xcba6f7, 0xf38ba8, 0xf9e2af, 0xa6e3a1, 0x94e2d5],
        Some([0xeff1f5, 0x4c4f69, 0x6c6f85, 0x1e66f5, 0xfe640b, 0x8839ef, 0xd20f39, 0xdf8e1d, 0x40a02b, 0x179299])),
    ("catppuccin-macchiato",
        [0x24273a, 0xcad3f5, 0x939ab7, 0x8aadf4, 0xf5a97f, 0xc6a0f6, 0xed8796, 0xeed49f, 0xa6da95, 0x8bd5ca], None),
    ("dracula",
        [0x282a36, 0xf8f8f2, 0x8390bd, 0xbd93f9, 0xffb86c, 0xff79c6, 0xff5555, 0xf1fa8c, 0x50fa7b, 0x8be9fd], None),
    ("everforest",
        [0x2d353b, 0xd3c6aa, 0x9da9a0, 0x7fbbb3, 0xe69875, 0xd699b6, 0xe67e80, 0xdbbc7f, 0xa7c080, 0x83c092],
        Some([0xfdf6e3, 0x5c6a72, 0x829181, 0x3a94c5, 0xf57d26, 0xdf69ba, 0xf85552, 0xdfa000, 0x8da101, 0x35a77c])),
    ("github",
        [0x0d1117, 0xc9d1d9, 0x8b949e, 0x58a6ff, 0xffa657, 0xbc8cff, 0xf85149, 0xe3b341, 0x3fb950, 0x39c5cf],
        Some([0xffffff, 0x24292f, 0x57606a, 0x0969da, 0xbc4c00, 0x8250df, 0xcf222e, 0x9a6700, 0x1a7f37, 0x1b7c83])),
    ("gruvbox",
        [0x282828, 0xebdbb2, 0xa89984, 0x83a598, 0xfe8019, 0xd3869b, 0xfb4934, 0xfabd2f, 0xb8bb26, 0x8ec07c],
        Some([0xfbf1c7, 0x3c3836, 0x7c6f64, 0x076678, 0xaf3a03, 0x8f3f71, 0x9d0006, 0xb57614, 0x79740e, 0x427b58])),
    ("kanagawa",
        [0x1f1f28, 0xdcd7ba, 0x938aa9, 0x7e9cd8, 0xffa066, 0x957fb8, 0xe46876, 0xe6c384, 0x98bb6c, 0x7aa89f], None),
    ("nord",
        [0x2e3440, 0xeceff4, 0x8b95a7, 0x88c0d0, 0xd08770, 0xb48ead, 0xbf616a, 0xebcb8b, 0xa3be8c, 0x8fbcbb], None),
    ("one-dark",
        [0x282c34, 0xabb2bf, 0x7f848e, 0x61afef, 0xd19a66, 0xc678dd, 0xe06c75, 0xe5c07b, 0x98c379, 0x56b6c2],
        Some([0xfafafa, 0x383a42, 0x696c77, 0x4078f2, 0x986801, 0xa626a4, 0xe45649, 0xc18401, 0x50a14f, 0x0184bc])),
    ("rosepine",
        [0x191724, 0xe0def4, 0x908caa, 0x9ccfd8, 0xebbcba, 0xc4a7e7, 0xeb6f92, 0xf6c177, 0x3e8fb0, 0x9ccfd8],
        Some([0xfaf4ed, 0x575279, 0x797593, 0x56949f, 0xd7827e, 0x907aa9, 0xb4637a, 0xea9d34, 0x286983, 0x56949f])),
    ("solarized",
        [0x002b36, 0x93a1a1, 0x657b83, 0x268bd2, 0xcb4b16, 0x6c71c4, 0xdc322f, 0xb58900, 0x859900, 0x2aa198],
        Some([0xfdf6e3, 0x586e75, 0x839496, 0x268bd2, 0xcb4b16, 0x6c71c4, 0xdc322f, 0xb58900, 0x859900, 0x2aa198])),
    ("tokyonight",
        [0x1a1b26, 0xc0caf5, 0x737aa2, 0x7aa2f7, 0xff9e64, 0xbb9af7, 0xf7768e, 0xe0af68, 0x9ece6a, 0x7dcfff],
        Some([0xe1e2e7, 0x3760bf, 0x6172b0, 0x2e7de9, 0xb15c00, 0x9854f1, 0xf52a65, 0x8c6c3e, 0x587539, 0x007197])),
];

pub fn names<'a>() -> impl Iterator<Item = &'a str> {
    NAMED.iter().map(|(name, ..)| *name)
}

pub fn named(name: &str, mode: Mode) -> Option<Vec<(Ink, Color)>> {
    let (_, dark, light) = NAMED.iter().find(|(known, ..)| *known == name)?;
    Some(expand(light.filter(|_| mode == Mode::Light).unwrap_or(*dark).map(rgb)))
}

/// It keeps the terminal's text and background, and tints its panels to suit them.
pub fn standard(mode: Mode, background: Option<Rgb>) -> Vec<(Ink, Color)> {
    let mut palette = if mode == Mode::Dark { DARK } else { LIGHT }.map(rgb);
    palette[0] = background.unwrap_or(palette[0]);
    let mut colors = expand(palette);
    colors.retain(|(ink, _)| !matches!(ink, Ink::Background | Ink::Text));
    colors
}

pub fn system() -> Vec<(Ink, Color)> {
    INKS[3..].iter().zip([4, 6, 5, 1, 3, 2, 6]).map(|(&ink, index)| (ink, Color::Indexed(index))).collect()
}

fn rgb(hex: u32) -> Rgb {
    let [_, red, green, blue] = hex.to_be_bytes();
    [red, green, blue]
}

fn expand(palette: [Rgb; 10]) -> Vec<(Ink, Color)> {
    let [background, text, .., error, _, success, _] = palette;
    let tint = |color: Rgb, percent: u16| {
        [0, 1, 2].map(|part| {
            ((u16::from(color[part]) * percent + u16::from(background[part]) * (100 - percent)) / 100) as u8
        })
    };
    let tints = [
        (Ink::Panel, tint(text, 6)),
        (Ink::Selection, tint(text, 12)),
        (Ink::Border, tint(text, 30)),
        (Ink::AddedGround, tint(success, 12)),
        (Ink::RemovedGround, tint(error, 12)),
    ];
    INKS.into_iter().zip(palette).chain(tints).map(|(ink, color)| (ink, Color::Rgb(color))).collect()
}
