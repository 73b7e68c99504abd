//! The permission prompt: who asks, for what, under which rule, and the answers.

use std::collections::HashMap;

use lanyard_protocol::text::headline;
use lanyard_protocol::{Answer, Ask, Finding, GrantScope, Preview};

use super::{Claim, Reaction, Response, Stage, buttons, scroll_by_key};
use crate::conversation::{agent_ink, verb};
use crate::editor::Editor;
use crate::keys::{Code, Key, Keymap, cycle};
use crate::text::panel::{Panel, Picture, Scroll, hints};
use crate::text::{Break, Line, Style, diff, paragraphs, words};
use crate::theme::Ink;

const ANSWERS: [(char, &str); 5] =
    [('y', "once"), ('a', "this session"), ('p', "this project"), ('n', "reject"), ('r', "reject and say why")];
/// Below this width the answers drop their first words, to stay on one row.
const ROOMY: usize = 76;

enum Writing {
    Note,
    /// The pattern of the finding at this index.
    Pattern(usize),
}

pub struct AskForm {
    pub ask: Ask,
    /// What a grant would cover, for each finding; empty where none can.
    patterns: Vec<String>,
    selected: usize,
    /// `e` has been pressed, and waits for Enter as the answers do.
    means_to_edit: bool,
    writing: Option<(Writing, Editor)>,
    pub is_enlarged: bool,
    pub scroll: Scroll,
    /// The rows of the preview, and the width that they were made for.
    preview: (usize, Vec<Line>),
}

impl AskForm {
    pub fn new(ask: Ask) -> Self {
        let patterns = ask.findings.iter().map(|finding| finding.grant.clone().unwrap_or_default()).collect();
        Self {
            ask,
            patterns,
            selected: 0,
            means_to_edit: false,
            writing: None,
            is_enlarged: false,
            scroll: Scroll::default(),
            preview: (0, Vec::new()),
        }
    }

    pub fn wish(&self) -> String {
        match (&self.ask.preview, verb(&self.ask.tool)) {
            (Preview::Command { .. }, _) => "wants to run a command".into(),
            (_, verb @ ("read" | "edit" | "write" | "patch" | "fetch" | "run")) => {
                format!("wants to {verb} {}", headline(&self.ask.title, 200))
            }
            _ => format!("wants to use {}: {}", self.ask.tool, headline(&self.ask.title, 200)),
        }
    }

    fn can_grant(&self) -> bool {
        self.patterns.iter().any(|pattern| !pattern.is_empty())
    }

    fn answers(&self) -> Vec<(char, &'static str)> {
        ANSWERS.into_iter().filter(|(letter, _)| self.can_grant() || !"ap".contains(*letter)).collect()
    }

    pub fn claim(&self, letter: char) -> Option<Claim> {
        match letter {
            'a' | 'p' if self.can_grant() => Some(Claim::AfterEnter),
            'e' if self.can_grant() => Some(Claim::AfterEnterOrFocus),
            'y' | 'n' | 'r' => Some(Claim::AfterEnterOrFocus),
            _ => None,
        }
    }

    pub fn foresee(&mut self, letter: Option<char>) {
        self.means_to_edit = letter == Some('e');
        self.selected = self.answers().iter().position(|(known, _)| Some(*known) == letter).unwrap_or(0);
    }

    pub fn field(&mut self) -> Option<&mut Editor> {
        self.writing.as_mut().map(|(_, editor)| editor)
    }

    pub fn key(&mut self, key: Key, keymap: &Keymap) -> Reaction {
        if self.writing.is_some() {
            return self.field_key(key, keymap);
        }
        let answers = self.answers();
        self.means_to_edit = false;
        match key.plain() {
            Some(Code::Left) => self.selected = cycle(self.selected, -1, answers.len()),
            Some(Code::Right) => self.selected = cycle(self.selected, 1, answers.len()),
            Some(Code::Escape) if self.is_enlarged => self.is_enlarged = false,
            Some(Code::Escape) => return self.choose('n'),
            Some(Code::Enter) => return self.choose(answers[self.selected].0),
            Some(Code::Char(letter)) => return self.choose(letter),
            _ if key.is_ctrl('f') => self.is_enlarged = !self.is_enlarged,
            _ if scroll_by_key(&mut self.scroll, key) => {}
            _ => return Reaction::Ignored,
        }
        Reaction::Handled
    }

    fn choose(&mut self, letter: char) -> Reaction {
        let always = |scope| Answer::Always { scope, patterns: self.patterns.clone() };
        match letter {
            'y' => return self.answer(Answer::Once),
            'a' => return self.answer(always(GrantScope::Session)),
            'p' => return self.answer(always(GrantScope::Project)),
            'n' => return self.answer(Answer::Reject { note: None }),
            'r' => self.writing = Some((Writing::Note, Editor::default())),
            'e' => self.edit_pattern_from(0),
            _ => return Reaction::Ignored,
        }
        Reaction::Handled
    }

    fn answer(&self, answer: Answer) -> Reaction {
        Reaction::Answered(Response::Ask(self.ask.id.clone(), answer))
    }

    fn edit_pattern_from(&mut self, first: usize) {
        let next = self.patterns.iter().enumerate().skip(first).find(|(_, pattern)| !pattern.is_empty());
        self.writing = next.map(|(index, pattern)| (Writing::Pattern(index), Editor::with_text(pattern)));
        self.foresee(Some('a'));
    }

    fn field_key(&mut self, key: Key, keymap: &Keymap) -> Reaction {
        let Some((writing, editor)) = &mut self.writing else { return Reaction::Ignored };
        let text = editor.text().trim().to_owned();
        match (key.plain(), &*writing) {
            (Some(Code::Escape), _) => self.writing = None,
            (Some(Code::Enter), Writing::Note) => {
                return self.answer(Answer::Reject { note: Some(text).filter(|text| !text.is_empty()) });
            }
            (Some(Code::Enter), &Writing::Pattern(index)) if !text.is_empty() => {
                self.patterns[index] = text;
                self.edit_pattern_from(index + 1);
            }
            (Some(Code::Enter), _) => {}
            _ if editor.field_key(key, keymap) || scroll_by_key(&mut self.scroll, key) => {}
            _ => return Reaction::Ignored,
        }
        Reaction::Handled
    }

    pub fn view(&mut self, stage: Stage) -> Picture {
        let width = stage.width.saturating_sub(Panel::FRAME);
        let height = if self.is_enlarged { stage.full_height } else { stage.height };
        let (title, escape) = (self.title(&stage), stage.escape("rejects"));
        if self.preview.0 != width {
            self.preview = (width, self.preview_rows(&title, &stage, width));
            // Where room is short, the context before the first change gives way.
            let is_change = |row: &Line| row.spans().any(|(_, style)| style.ground != Ink::Background);
            self.scroll.top = self.preview.1.iter().position(is_change).unwrap_or(0).saturating_sub(1);
        }
        let controls = self.controls(&stage, width);
        let (shown, why) = self.share_room(height.saturating_sub(controls.rows.len() + 3), self.why(&stage, width));

        let mut panel =
            Panel::new(if stage.is_active { Ink::Warning } else { Ink::Border }, stage.width, title, stage.position);
        let hidden = self.scroll.hidden();
        if !shown.is_empty() {
            panel.add(shown);
            let keys =
                if self.is_enlarged { " · ↑↓ pgdn · esc shrinks" } else { " · ↑↓ pgdn · ctrl+f enlarges" };
            panel.divide(if hidden.is_empty() {
                Line::default()
            } else {
                Line::of(hidden, Ink::Warning).with(keys, Ink::Muted)
            });
        }
        panel.add(why);
        panel.add(controls);
        let hint = match &self.writing {
            _ if !stage.is_active => stage.hint,
            Some((Writing::Note, _)) => hints(&[("enter", "rejects"), ("esc", "back")]),
            Some((Writing::Pattern(_), _)) => {
                hints(&[("enter", "keeps it"), ("*", "matches anything"), ("esc", "back")])
            }
            None if self.means_to_edit => hints(&[("enter", "edits the pattern"), ("esc", "back")]),
            None if self.answers()[self.selected].0 == 'r' => hints(&[("enter", "first, then type why")]),
            None if self.can_grant() => hints(&[("enter", "confirms"), ("e", "edits the pattern"), escape]),
            None => hints(&[("enter", "confirms"), escape]),
        };
        panel.close(hint, Line::default())
    }

    /// The rows of the preview and of the reasons that fit. Reasons that would crowd out the preview
    /// follow it instead, and scroll with it.
    fn share_room(&mut self, room: usize, mut why: Vec<Line>) -> (Vec<Line>, Vec<Line>) {
        let preview = &mut self.preview.1;
        let own_rows = preview.len();
        if why.len() > (room / 2).max(room.saturating_sub(own_rows)) {
            preview.extend(why.iter().cloned());
            why.truncate((room / 2).min(2));
            why.last_mut().into_iter().for_each(|last| last.push(" …", Ink::Muted));
        }
        let shown = self.scroll.show(preview, room.saturating_sub(why.len()).max(1)).to_vec();
        preview.truncate(own_rows);
        (shown, why)
    }

    fn title(&self, stage: &Stage) -> Line {
        let kind = if self.ask.session == self.ask.root { "" } else { " (subagent)" };
        let agent = Line::of(self.ask.agent.to_uppercase(), agent_ink(stage.agents, &self.ask.agent).bold());
        let title = agent.with(kind, Ink::Muted).with(format!(" {}", self.wish()), Ink::Text.bold());
        match &self.ask.preview {
            Preview::Diff { files } => title.then(&diff::counts(files).indented(2)),
            _ => title,
        }
    }

    fn preview_rows(&self, title: &Line, stage: &Stage, width: usize) -> Vec<Line> {
        // What is approved must be readable in full, and the edge may have cut it.
        let is_cut = title.width() + 16 > stage.width || self.ask.title.contains('\n');
        let whole_title = if is_cut { paragraphs(&self.ask.title, Ink::Text.bold(), width) } else { Vec::new() };
        match &self.ask.preview {
            Preview::None => whole_title,
            Preview::Diff { files } => whole_title.into_iter().chain(diff::all_rows(files, width)).collect(),
            Preview::Text { text } => [whole_title, paragraphs(text, Ink::Text, width)].concat(),
            Preview::Command { line } => command_rows(line, &self.ask.findings, width),
        }
    }

    /// Commands under one rule share a reason, as the preview marks each. Paths and hosts are all named.
    fn why(&self, stage: &Stage, width: usize) -> Vec<Line> {
        let gist = |finding: &Finding| match finding.action == "bash" && finding.span.is_some() {
            true => finding.reason.replacen(&format!("`{}`", finding.resource), "", 1),
            false => finding.reason.clone(),
        };
        let mut seen = HashMap::new();
        let mut groups: Vec<(&Finding, usize)> = Vec::new();
        for finding in &self.ask.findings {
            match *seen.entry(gist(finding)).or_insert(groups.len()) {
                new if new == groups.len() => groups.push((finding, 0)),
                known => groups[known].1 += 1,
            }
        }
        let reason = |(finding, others): (&Finding, usize)| {
            let also = if others > 0 {
                format!(" The same goes for {}.", words::count(others, "more part"))
            } else {
                String::new()
            };
            let reason = Line::of(stage.places.shorten(&finding.reason), Ink::Text).with(also, Ink::Muted);
            Line::of("why  ", Ink::Muted).leading(reason, width)
        };
        groups.into_iter().flat_map(reason).collect()
    }

    fn controls(&mut self, stage: &Stage, width: usize) -> Picture {
        match &mut self.writing {
            Some((Writing::Note, editor)) => {
                editor.prompted(Line::of("reject › ", Ink::Warning.bold()), "what to do instead", width, 3)
            }
            Some((Writing::Pattern(index), editor)) => editor.prompted(
                Line::of(format!("allow {} › ", self.ask.findings[*index].action), Ink::Warning.bold()),
                "",
                width,
                3,
            ),
            None => {
                let granted = self.ask.findings.iter().zip(&self.patterns).filter(|(_, pattern)| !pattern.is_empty());
                let mut granted: Vec<String> =
                    granted.map(|(finding, pattern)| format!("{} {pattern}", finding.action)).collect();
                granted.dedup();
                let granted = Line::of(stage.places.shorten(&granted.join(", ")), Ink::Info);
                let mut rows =
                    Line::of("a, p ", Ink::Muted).leading(Line::of("always allow ", Ink::Muted).then(&granted), width);
                // All of it shows once it is about to be granted.
                if !"ap".contains(self.answers()[self.selected].0) && rows.len() > 1 {
                    rows = vec![rows[0].clone().with(" …", Ink::Muted)];
                }
                rows.retain(|_| self.can_grant());
                let mut answers = self.answers();
                for (_, label) in answers.iter_mut().filter(|_| width < ROOMY) {
                    *label = label.trim_start_matches("this ").trim_start_matches("reject and ");
                }
                [rows, buttons(&answers, self.selected, stage.is_active, width)].concat().into()
            }
        }
    }
}

/// The command, with the parts that need approval marked.
fn command_rows(command: &str, findings: &[Finding], width: usize) -> Vec<Line> {
    let spans: Vec<_> = findings.iter().filter_map(|finding| finding.span.clone()).collect();
    let mut lines = vec![Line::default()];
    for (at, character) in command.trim_end().char_indices() {
        let style =
            if spans.iter().any(|span| span.contains(&at)) { Ink::Warning.bold().underlined() } else { Style::PLAIN };
        match lines.last_mut() {
            Some(line) if character != '\n' => line.push(character.encode_utf8(&mut [0; 4]), style),
            _ => lines.push(Line::default()),
        }
    }
    // Measured again as a whole, since characters that join take less room than they do apart.
    let rows = lines
        .iter()
        .flat_map(|line| line.slice(0..line.text().len()).continued_at(width.saturating_sub(2), Break::Words));
    rows.enumerate().map(|(index, row)| Line::of(if index == 0 { "$ " } else { "  " }, Ink::Muted).then(&row)).collect()
}
