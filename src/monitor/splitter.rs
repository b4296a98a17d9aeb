//! Cuts a stream of bytes into lines of a limited length.

pub(super) struct TooLong;

pub(super) struct Splitter {
    limit: usize,
    unended: Vec<u8>,
    is_too_long: bool,
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Self { limit, unended: Vec::new(), is_too_long: false }
    }

    /// Passes on each line that `bytes` ends.
    pub fn feed(&mut self, mut bytes: &[u8], mut take: impl FnMut(Result<&[u8], TooLong>)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.keep(&bytes[..end]);
            self.finish(&mut take);
            bytes = &bytes[end + 1..];
        }
        self.keep(bytes);
    }

    /// Passes on a last line that has no line end.
    pub fn finish(&mut self, mut take: impl FnMut(Result<&[u8], TooLong>)) {
        if std::mem::take(&mut self.is_too_long) {
            take(Err(TooLong));
        } else if !self.unended.is_empty() {
            take(Ok(&self.unended));
        }
        self.unended.clear();
    }

    fn keep(&mut self, bytes: &[u8]) {
        self.is_too_long |= self.unended.len() + bytes.len() > self.limit;
        if !self.is_too_long {
            self.unended.extend_from_slice(bytes);
        }
    }
}
