//! A short text that is looked for at one place in every record, such as a field's name.

#[derive(PartialEq)]
pub(crate) struct Literal {
    text: Box<[u8]>,
    /// Its first bytes, and a mask of those that it has, to compare them without a loop or a call.
    head: [(u128, u128); 2],
}

impl Literal {
    pub fn new(text: &[u8]) -> Self {
        let word = |byte: &dyn Fn(&u8) -> u8, start: usize| {
            u128::from_le_bytes(std::array::from_fn(|at| text.get(start + at).map_or(0, byte)))
        };
        let head = [0, 16].map(|start| (word(&|byte| *byte, start), word(&|_| 0xFF, start)));
        Self { text: text.into(), head }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.text.len()
    }

    #[inline(always)]
    pub fn starts(&self, rest: &[u8]) -> bool {
        let matches = |half: usize, chunk: &[u8; 16]| {
            u128::from_le_bytes(*chunk) & self.head[half].1 == self.head[half].0
        };
        match (self.text.len(), rest.as_chunks().0) {
            (..=16, [first, ..]) => matches(0, first),
            (..=32, [first, second, ..]) => matches(0, first) && matches(1, second),
            _ => rest.starts_with(&self.text),
        }
    }
}
