//! Gathers encoded rows on their way to a payload.

use std::io::{Result, Write};

/// Rows are passed on once they are this large together.
const PASSED_ON_AT: usize = 128 << 10;

pub struct PayloadBuffer<'a> {
    payload: &'a mut dyn Write,
    passed_on: u64,
    pub bytes: Vec<u8>,
    /// Until a row is sure to stay, none of it is passed on.
    may_take_back: bool,
}

impl<'a> PayloadBuffer<'a> {
    pub fn new(payload: &'a mut dyn Write) -> Self {
        Self { payload, passed_on: 0, bytes: Vec::with_capacity(512), may_take_back: false }
    }

    pub fn written(&self) -> u64 {
        self.passed_on + self.bytes.len() as u64
    }

    /// What is written after this can be taken back, up to the next call.
    pub fn keep(&mut self) -> Result<()> {
        self.may_take_back = true;
        if self.bytes.len() >= PASSED_ON_AT { self.flush() } else { Ok(()) }
    }

    /// To what `written` said then.
    pub fn take_back(&mut self, written: u64) {
        self.bytes.truncate((written - self.passed_on) as usize);
    }
}

impl Write for PayloadBuffer<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    /// A long value is not copied, if that can be helped.
    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> Result<()> {
        if self.may_take_back || self.bytes.len() + bytes.len() < PASSED_ON_AT {
            self.bytes.extend_from_slice(bytes);
            return Ok(());
        }
        self.flush()?;
        self.passed_on += bytes.len() as u64;
        self.payload.write_all(bytes)
    }

    fn flush(&mut self) -> Result<()> {
        self.payload.write_all(&self.bytes)?;
        self.passed_on += self.bytes.len() as u64;
        self.bytes.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_first_row_is_not_held_and_a_later_one_can_be_taken_back() {
        let long = vec![b'x'; 2 * PASSED_ON_AT];
        let mut payload = Vec::new();
        let mut buffer = PayloadBuffer::new(&mut payload);
        buffer.write_all(b"<").and(buffer.write_all(&long)).and(buffer.write_all(b">")).unwrap();
        assert!(buffer.bytes.capacity() < PASSED_ON_AT);
        buffer.keep().unwrap();
        let kept = buffer.written();
        buffer.write_all(&long).unwrap();
        buffer.take_back(kept);
        buffer.flush().unwrap();
        assert!(payload == [b"<", &long[..], b">"].concat());
    }
}
