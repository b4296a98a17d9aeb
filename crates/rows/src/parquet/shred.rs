//! Shares the values of rows out among their columns, in one pass over the text.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parquet::basic::Repetition;
use parquet::schema::types::{SchemaDescriptor, Type};

use super::column::{Column, Levels, Mark};
use super::kind::Kind;
use super::scalar;
use crate::cursor::Json;
use crate::json::{Literal, first_quote_or_escape};
use crate::text::{close, write_text};

/// Each item of a list has an entry in every column below it, so a few bytes of `{},` can ask for any amount of memory.
const LEAST_ENTRIES: usize = 1 << 20;
const NARROW_COLUMNS: usize = 4;
/// A row with more is rescued whole, as each has its own path.
const MOST_MISFITS: usize = 1000;

pub(super) struct Shredder {
    root: Node,
    pub descriptor: Arc<SchemaDescriptor>,
    /// The last is for rescued values.
    pub columns: Vec<Column>,
    /// The row's misfits: each with its path, as a JSON pointer.
    rescued: Vec<(String, Vec<u8>)>,
    /// For each open struct, which of its members have had a value.
    filled: Vec<bool>,
    /// The top-level fields of the last rows that other columns might hold better, each as a row of its own.
    pub unsettled: Vec<u8>,
}

struct Node {
    columns: Range<usize>,
    form: Form,
}

enum Form {
    Text,
    /// Its values are kept as they are written.
    Json,
    Scalar,
    List(Box<Node>, u8),
    /// The keys are in the node's first column.
    Map(Box<Node>, u8),
    Struct {
        members: Vec<Member>,
        by_name: HashMap<String, usize>,
    },
}

struct Member {
    /// Its name in quotes, with the colon.
    label: Literal,
    node: Node,
}

impl Node {
    /// `above` has the highest levels of its parent.
    fn new(kind: &Kind, above: Levels, columns: &mut Vec<Column>) -> Self {
        let (first, own) = (columns.len(), Levels { definition: above.definition + 1, ..above });
        let entry = Levels { repetition: own.repetition + 1, definition: own.definition + 1 };
        let form = match kind {
            Kind::List(item) => {
                Form::List(Self::new(item, entry, columns).into(), entry.repetition)
            }
            Kind::Map(value) => {
                columns.push(Column::new(Kind::String, entry));
                Form::Map(Self::new(value, entry, columns).into(), entry.repetition)
            }
            Kind::Struct(members) => Self::members(members, own, columns),
            _ => {
                columns.push(Column::new(kind.clone(), own));
                match kind {
                    Kind::String => Form::Text,
                    Kind::Json | Kind::Unknown => Form::Json,
                    _ => Form::Scalar,
                }
            }
        };
        Self { columns: first..columns.len(), form }
    }

    fn members(members: &[(String, Kind)], own: Levels, columns: &mut Vec<Column>) -> Form {
        let by_name =
            members.iter().enumerate().map(|(index, (name, _))| (name.clone(), index)).collect();
        let member = |(name, kind): &(String, Kind)| {
            let mut label = Vec::new();
            write_text(name.as_bytes(), &mut label);
            label.push(b':');
            Member { label: Literal::new(&label), node: Self::new(kind, own, columns) }
        };
        Form::Struct { members: members.iter().map(member).collect(), by_name }
    }
}

impl Shredder {
    /// The last of `members` is the column for rescued values.
    pub fn new(members: &[(String, Kind)]) -> Self {
        let fields = members.iter().map(|(name, kind)| kind.describe(name, Repetition::OPTIONAL));
        let message = Type::group_type_builder("schema").with_fields(fields.collect()).build();
        let mut columns = Vec::new();
        let form = Node::members(&members[..members.len() - 1], Levels::default(), &mut columns);
        let root = Node { columns: 0..columns.len(), form };
        columns.push(Column::new(Kind::Json, Levels { repetition: 0, definition: 1 }));
        let descriptor = SchemaDescriptor::new(message.expect("a valid schema").into()).into();
        Self {
            root,
            descriptor,
            columns,
            rescued: Vec::new(),
            filled: Vec::new(),
            unsettled: Vec::new(),
        }
    }

    pub fn marks(&self) -> Vec<Mark> {
        self.columns.iter().map(Column::mark).collect()
    }

    pub fn go_back(&mut self, marks: &[Mark]) {
        self.columns.iter_mut().zip(marks).for_each(|(column, mark)| column.go_back(mark));
    }

    pub fn cut_pages(&mut self) {
        self.columns.iter_mut().for_each(Column::cut_page_if_full);
    }

    /// `text` is valid NDJSON of objects. Returns the number of rows.
    pub fn add(&mut self, text: &[u8]) -> i64 {
        let Self { root, columns, rescued, filled, unsettled, .. } = self;
        *unsettled = Vec::new();
        let room = LEAST_ENTRIES + 2 * text.len();
        let (mut walk, mut rows) = (
            Walk { text, at: 0, columns, rescued, filled, unsettled, has_met_more: false, room },
            0,
        );
        while walk.peek() == b'{' {
            let start = walk.at;
            walk.object(root, Levels::default());
            walk.end_row(&text[start..walk.at]);
            rows += 1;
        }
        rows
    }
}

struct Walk<'a> {
    text: &'a [u8],
    at: usize,
    columns: &'a mut [Column],
    rescued: &'a mut Vec<(String, Vec<u8>)>,
    filled: &'a mut Vec<bool>,
    unsettled: &'a mut Vec<u8>,
    has_met_more: bool,
    /// How many more entries the columns of wide lists may get.
    room: usize,
}

impl<'a> Walk<'a> {
    /// Steps to the next value or closing bracket, and returns its first byte. That is 0 at the end.
    #[inline(always)]
    fn peek(&mut self) -> u8 {
        loop {
            match self.text.get(self.at) {
                Some(..=b' ' | b',' | b':') => self.at += 1,
                other => return other.copied().unwrap_or(0),
            }
        }
    }

    /// Takes the value that starts here.
    #[inline]
    fn take(&mut self) -> Json<'a> {
        let value = Json::at_start_of(&self.text[self.at..]);
        self.at += value.0.len();
        value
    }

    /// Takes the string that starts here, and adds it to a column.
    #[inline(always)]
    fn text_into(&mut self, column: usize, repetition: u8) {
        let end = first_quote_or_escape(self.text, self.at + 1);
        if self.text[end] == b'"' {
            self.columns[column].push_bytes(repetition, &self.text[self.at + 1..end]);
            self.at = end + 1;
        } else {
            let value = self.take();
            self.columns[column].push_bytes(repetition, value.text().as_bytes());
        }
    }

    #[inline]
    fn nulls(&mut self, node: &Node, levels: Levels) {
        self.columns[node.columns.clone()].iter_mut().for_each(|column| column.push_levels(levels));
    }

    /// `above` has the value's repetition level, and its parent's definition level.
    #[inline(always)]
    fn value(&mut self, node: &Node, above: Levels) {
        let (first, own) =
            (node.columns.start, Levels { definition: above.definition + 1, ..above });
        match (&node.form, self.peek()) {
            (Form::Text, b'"') => self.text_into(first, above.repetition),
            (_, b'n') => {
                self.at += 4;
                self.nulls(node, above);
            }
            (Form::Scalar, _) => {
                let value = self.take();
                match scalar::read(&self.columns[first].kind, value) {
                    Some(scalar) => self.columns[first].push(above.repetition, scalar),
                    None => self.misfit(node, above, value),
                }
            }
            (Form::Json, _) => {
                let value = self.take();
                self.has_met_more |=
                    matches!(self.columns[first].kind, Kind::Unknown) && value.0 != b"{}";
                self.columns[first].push_bytes(above.repetition, value.0);
            }
            (Form::Struct { .. }, b'{') => self.object(node, own),
            (Form::List(item, level), b'[') if self.has_room(node) => {
                self.entries(node, item, own, *level)
            }
            (Form::Map(value, level), b'{') if self.has_room(node) => {
                self.entries(node, value, own, *level)
            }
            _ => {
                let value = self.take();
                self.misfit(node, above, value)
            }
        }
    }

    fn has_room(&mut self, node: &Node) -> bool {
        if node.columns.len() <= NARROW_COLUMNS {
            return true;
        }
        let value = Json::at_start_of(&self.text[self.at..]);
        let entries = (value.items().count() + value.fields().count()) * node.columns.len();
        self.room.checked_sub(entries).map(|left| self.room = left).is_some()
    }

    fn object(&mut self, node: &Node, own: Levels) {
        let Form::Struct { members, by_name } = &node.form else {
            unreachable!("its callers have matched it")
        };
        let (base, mut next, mut count) = (self.filled.len(), 0, 0);
        self.filled.resize(base + members.len(), false);
        self.at += 1;
        while self.peek() == b'"' {
            let (name_at, misfits, rest) = (self.at, self.rescued.len(), &self.text[self.at..]);
            // Most rows have their fields in one order, with a few left out.
            let expected = (next..members.len().min(next + 3))
                .find(|index| members[*index].label.starts(rest));
            self.at += expected.map_or(0, |index| members[index].label.len());
            match expected
                .or_else(|| by_name.get(&*self.take().text()).copied())
                .filter(|index| !self.filled[base + index])
            {
                Some(index) => {
                    (self.filled[base + index], next, count) = (true, index + 1, count + 1);
                    self.value(&members[index].node, own);
                }
                None => {
                    self.peek();
                    let value = self.take();
                    self.rescue(value);
                }
            }
            if self.rescued.len() > misfits {
                self.extend_paths(misfits, &Json::at_start_of(&self.text[name_at..]).text());
            }
            if own.definition == 0 && std::mem::take(&mut self.has_met_more) {
                self.unsettled.extend([b"{", &self.text[name_at..self.at], b"}\n"].concat());
            }
        }
        self.at += 1;
        for (index, member) in members.iter().enumerate().filter(|_| count < members.len()) {
            if !self.filled[base + index] {
                self.nulls(&member.node, own);
            }
        }
        self.filled.truncate(base);
    }

    /// A list's items, or a map's keys and values. `level` is the repetition level of all but the first.
    fn entries(&mut self, node: &Node, inner: &Node, own: Levels, level: u8) {
        let (is_map, mut count) = (matches!(node.form, Form::Map(..)), 0usize);
        self.at += 1;
        while !matches!(self.peek(), b']' | b'}' | 0) {
            let (name_at, misfits) = (self.at, self.rescued.len());
            let entry = Levels {
                repetition: if count == 0 { own.repetition } else { level },
                definition: own.definition + 1,
            };
            if is_map {
                self.text_into(node.columns.start, entry.repetition);
            }
            self.value(inner, entry);
            if self.rescued.len() > misfits {
                let name = if is_map {
                    Json::at_start_of(&self.text[name_at..]).text()
                } else {
                    count.to_string().into()
                };
                self.extend_paths(misfits, &name);
            }
            count += 1;
        }
        self.at += 1;
        if count == 0 {
            self.nulls(node, own);
        }
    }

    #[cold]
    fn misfit(&mut self, node: &Node, above: Levels, value: Json) {
        self.nulls(node, above);
        self.rescue(value);
    }

    fn rescue(&mut self, value: Json) {
        if !value.is_null() {
            if self.rescued.len() <= MOST_MISFITS {
                self.rescued.push((String::new(), value.0.into()));
            }
            self.has_met_more = true;
        }
    }

    #[cold]
    fn extend_paths(&mut self, from: usize, name: &str) {
        let step = format!("/{}", name.replace('~', "~0").replace('/', "~1"));
        self.rescued[from..].iter_mut().for_each(|(path, _)| path.insert_str(0, &step));
    }

    fn end_row(&mut self, row: &[u8]) {
        let column = self.columns.last_mut().expect("the column for rescued values");
        if self.rescued.is_empty() {
            return column.push_levels(Levels::default());
        }
        if self.rescued.len() > MOST_MISFITS {
            *self.rescued = vec![(String::new(), row.into())];
        }
        let mut json = vec![b'{'];
        for (path, value) in self.rescued.drain(..) {
            write_text(path.as_bytes(), &mut json);
            json.push(b':');
            json.extend(value);
            json.push(b',');
        }
        close(b'}', &mut json);
        column.push_bytes(0, &json);
    }
}
