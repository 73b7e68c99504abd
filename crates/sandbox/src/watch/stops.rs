//! What the fence stopped, in words for the model. Nothing here is guessed: each entry is an attempt that was seen.

/// Ends a refusal for the model, and is left out for the user.
pub const GIVE_UP: &str = " Do not try another way.";

pub fn for_the_user(refusal: &str) -> String {
    refusal.replace(GIVE_UP, "")
}

/// A command that runs into one wall thousands of times is told about it once.
const MOST_ENTRIES: usize = 6;
const MOST_OTHERS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Weight {
    /// Something was refused. The user is told too.
    Refusal,
    /// Nothing was refused, but the result may differ from that in the user's shell.
    Remark,
    /// Programs try this in passing and do without, so it is worth words only if the command fails.
    Hint,
}

#[derive(Default)]
pub struct Stops {
    entries: Vec<Entry>,
    /// Refusals for which there was no room.
    unlisted: usize,
}

struct Entry {
    /// Equal for attempts that ran into the same wall.
    cause: String,
    weight: Weight,
    text: String,
    /// The first few things that were attempted.
    subjects: Vec<String>,
    has_more: bool,
}

impl Stops {
    /// Returns whether this is the first attempt with its cause.
    pub fn add(&mut self, weight: Weight, cause: &str, subject: &str, text: impl FnOnce() -> String) -> bool {
        if let Some(entry) = self.entries.iter_mut().find(|entry| entry.cause == cause) {
            if !entry.subjects.iter().any(|known| known == subject) {
                if entry.subjects.len() <= MOST_OTHERS {
                    entry.subjects.push(subject.to_owned());
                } else {
                    entry.has_more = true;
                }
            }
            return false;
        }
        if self.entries.iter().filter(|entry| entry.weight == weight).count() == MOST_ENTRIES {
            self.unlisted += usize::from(weight == Weight::Refusal);
            return false;
        }
        let subjects = vec![subject.to_owned()];
        self.entries.push(Entry { cause: cause.to_owned(), weight, text: text(), subjects, has_more: false });
        true
    }

    /// What has been added since the last call.
    pub fn take(&mut self, has_failed: bool) -> Vec<(Weight, String)> {
        let Self { entries, unlisted } = std::mem::take(self);
        // A refusal explains a failure better than any hint.
        let wants_hints = has_failed && entries.iter().all(|entry| entry.weight != Weight::Refusal);
        let wanted = entries.into_iter().filter(|entry| entry.weight != Weight::Hint || wants_hints);
        let mut notes: Vec<_> = wanted.map(|entry| (entry.weight, entry.describe())).collect();
        if unlisted > 0 {
            notes.push((Weight::Refusal, format!("The sandbox stopped {unlisted} further attempts.")));
        }
        notes
    }
}

impl Entry {
    fn describe(&self) -> String {
        match &self.subjects[1..] {
            [] => self.text.clone(),
            others => {
                let more = if self.has_more { " and more" } else { "" };
                format!("{} The same for {}{more}.", self.text, others.join(", "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(stops: &mut Stops, has_failed: bool) -> Vec<String> {
        stops.take(has_failed).into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn many_attempts_with_one_cause_make_one_note() {
        let mut stops = Stops::default();
        let firsts = ["a", "a", "b", "c", "d", "e"]
            .map(|name| stops.add(Weight::Refusal, "rule", name, || format!("No {name}.")));
        assert_eq!(firsts, [true, false, false, false, false, false]);
        assert_eq!(texts(&mut stops, false), ["No a. The same for b, c, d and more."]);
        assert_eq!(texts(&mut stops, false), [""; 0]);
    }

    #[test]
    fn a_hint_is_given_only_for_a_failure_that_nothing_else_explains() {
        let cases: [(bool, bool, &[&str]); 3] = [(false, false, &[]), (true, false, &["hint"]), (true, true, &["no"])];
        for (has_failed, was_refused, expected) in cases {
            let mut stops = Stops::default();
            stops.add(Weight::Hint, "a", "", || "hint".into());
            if was_refused {
                stops.add(Weight::Refusal, "b", "", || "no".into());
            }
            assert_eq!(texts(&mut stops, has_failed), expected);
        }
    }
}
