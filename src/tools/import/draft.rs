//! The settings translated so far, and remarks about the keys that they came from.

use std::fmt::Display;

use super::document::{Document, Entry, Section, Value};
use super::keys::{Keys, Setting};
use super::providers::{Providers, has_reference, is_one_reference};

#[derive(Default)]
pub(super) struct Draft {
    pub document: Document,
    pub providers: Providers,
    pub refused: Vec<String>,
    pub ignored: Vec<String>,
    pub warnings: Vec<String>,
    /// The keys in the document whose values are secrets in plain text.
    pub literal_secrets: Vec<String>,
}

fn add_once(remarks: &mut Vec<String>, remark: String) {
    if !remarks.contains(&remark) {
        remarks.push(remark);
    }
}

impl Draft {
    pub fn refuse(&mut self, label: &str, why: impl Display) {
        add_once(&mut self.refused, format!("{}: {why}", printable(label)));
    }

    /// Refuses `key` if `keys` has it.
    pub fn forbid(&mut self, keys: &mut Keys, key: &str, why: &str) {
        if let Some(setting) = keys.take(key) {
            self.refuse(&setting.label, why);
        }
    }

    pub fn ignore(&mut self, setting: &Setting, why: impl Display) {
        add_once(&mut self.ignored, format!("{}: {why}", printable(&setting.label)));
    }

    pub fn ignore_all(&mut self, keys: Keys, why: &str) {
        keys.into_entries().for_each(|(_, setting)| self.ignore(&setting, why));
    }

    pub fn warn(&mut self, warning: impl Into<String>) {
        add_once(&mut self.warnings, warning.into());
    }

    pub fn set(&mut self, section: Section, key: &str, value: impl Into<Value>) -> &mut Entry {
        self.document.set(section, key, value.into())
    }

    pub fn set_secret(&mut self, section: Section, key: &str, text: String) {
        if !is_one_reference(&text) {
            add_once(&mut self.literal_secrets, key.into());
        }
        self.set(section, key, text);
    }

    /// Sets `key` to a reference to an environment variable, for a value that only the user knows.
    pub fn ask(&mut self, section: Section, key: &str, variable: &str, what: &str) {
        self.set(section, key, format!("${{env:{variable}}}"));
        self.warn(format!("set {variable} to {what}"));
    }

    /// The value, with its references in sinkd's form.
    pub fn text(&mut self, setting: &Setting) -> String {
        let mut assumptions = Vec::new();
        let translated = self.providers.translate(&setting.text, &mut assumptions);
        assumptions.into_iter().for_each(|assumption| self.warn(assumption));
        translated.unwrap_or_else(|why| {
            self.refuse(&setting.label, why);
            setting.text.clone()
        })
    }

    /// Carries a value over as it is. Returns whether there was one.
    pub fn copy(&mut self, setting: Option<Setting>, section: Section, key: &str) -> bool {
        let text = setting.map(|setting| self.text(&setting));
        text.map(|text| self.set(section, key, text)).is_some()
    }

    pub fn copy_secret(&mut self, setting: Option<Setting>, section: Section, key: &str) -> bool {
        let text = setting.map(|setting| self.text(&setting));
        text.map(|text| self.set_secret(section, key, text)).is_some()
    }

    pub fn require(&mut self, keys: &mut Keys, key: &str) -> Option<Setting> {
        let setting = keys.take(key);
        if setting.is_none() {
            self.refuse(key, "it is required, and missing");
        }
        setting
    }

    /// Refuses a setting that is a reference, for use where the translation depends on its value.
    pub fn known(&mut self, setting: Option<Setting>) -> Option<Setting> {
        let setting = setting?;
        if has_reference(&setting.text) {
            let why =
                "it is a reference, but the translation depends on it; write the value itself";
            self.refuse(&setting.label, why);
            return None;
        }
        Some(setting)
    }

    /// Parses a boolean as the connector does: anything but `true` is false.
    pub fn flag(&mut self, setting: Option<Setting>) -> Option<bool> {
        let Setting { label, text } = self.known(setting)?;
        let flag = text.to_lowercase().parse().ok();
        if flag.is_none() {
            self.warn(format!("{label} is neither true nor false, and is taken as false"));
        }
        flag.or(Some(false))
    }

    /// One of `choices`, in any letter case.
    pub fn choice(
        &mut self,
        setting: Option<Setting>,
        choices: &[&'static str],
    ) -> Option<&'static str> {
        let Setting { label, text } = self.known(setting)?;
        let chosen = choices.iter().find(|choice| choice.eq_ignore_ascii_case(&text));
        if chosen.is_none() {
            self.refuse(&label, format!("sinkd can honour only {}", choices.join(", ")));
        }
        chosen.copied()
    }

    pub fn count(&mut self, setting: Option<Setting>) -> Option<u64> {
        let Setting { label, text } = self.known(setting)?;
        let count = text.parse::<i64>().ok().filter(|count| *count > 0);
        if count.is_none() {
            self.refuse(&label, "it must be a whole number of 1 or more");
        }
        count.map(i64::unsigned_abs)
    }
}

/// Hides a label that does not look like a key. If a multi-line value lacks a `\`, its next line is
/// read as a key, and that may be a line of a private key.
fn printable(label: &str) -> &str {
    let is_part = |part: &str| {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "_-$*' ".contains(c);
        part.len() <= 48 && part.chars().all(is_word)
    };
    let is_word = label.len() <= 32
        && !label.contains(|c: char| !c.is_ascii_lowercase() && !"' ".contains(c));
    let is_key = is_word || (label.contains('.') && label.split('.').all(is_part));
    if is_key {
        label
    } else {
        "text that is no key (a value on several lines needs \\ to end each)"
    }
}

/// A class's name without its package.
pub(super) fn short_class(class: &str) -> &str {
    class.rsplit('.').next().unwrap_or(class)
}

/// The items of one of Connect's lists.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
