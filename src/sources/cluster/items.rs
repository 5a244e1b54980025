//! Cuts a list reply into its items while it arrives.
//!
//! The API server ignores `limit` when it answers from its cache, so paging alone does not bound memory.

use serde::de::Error;

use super::api::OBJECT_LIMIT;

/// Takes the objects out of the reply's top-level array (a list has only `items`), and keeps the rest.
#[derive(Default)]
pub(super) struct ItemSplitter {
    envelope: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    in_array: bool,
    in_string: bool,
    escaped: bool,
}

impl ItemSplitter {
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        each: &mut dyn FnMut(&[u8]) -> serde_json::Result<()>,
    ) -> serde_json::Result<()> {
        let mut unread = chunk;
        while let Some((&byte, rest)) = self.take_text(unread).split_first() {
            unread = rest;
            let depth_before = self.depth;
            self.track(byte);
            if !self.in_array || depth_before.min(self.depth) < 2 {
                self.envelope.push(byte);
            } else if depth_before.max(self.depth) > 2 {
                self.item.push(byte);
                if self.depth == 2 {
                    each(&self.item)?;
                    self.item.clear();
                }
            }
        }
        if self.item.len().max(self.envelope.len()) > OBJECT_LIMIT {
            return Err(serde_json::Error::custom("one of its objects is far larger than Kubernetes allows"));
        }
        Ok(())
    }

    /// The reply with an empty array. It is whole JSON only if the reply was.
    pub(super) fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    /// Most of an item is the inside of strings, which needs no tracking. Returns the bytes after that.
    fn take_text<'a>(&mut self, unread: &'a [u8]) -> &'a [u8] {
        if !self.in_string || self.escaped || !self.in_array || self.depth <= 2 {
            return unread;
        }
        let (text, rest) =
            unread.split_at(unread.iter().position(|byte| matches!(byte, b'"' | b'\\')).unwrap_or(unread.len()));
        self.item.extend_from_slice(text);
        rest
    }

    fn track(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'\\' if self.in_string => self.escaped = true,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                if self.depth == 2 {
                    self.in_array = byte == b'[';
                }
            }
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        let items = [r#"{"a":"}]\"\\","b":[{}]}"#, "{}"];
        let reply = format!(r#"{{"items":[{} , {}],"metadata":{{"continue":"[{{"}}}}"#, items[0], items[1]);
        for size in 1..reply.len() {
            let mut splitter = ItemSplitter::default();
            let mut seen = Vec::new();
            let mut keep = |item: &[u8]| {
                seen.push(String::from_utf8(item.to_vec()).unwrap());
                Ok(())
            };
            reply.as_bytes().chunks(size).for_each(|chunk| splitter.feed(chunk, &mut keep).unwrap());
            assert_eq!(seen, items);
            assert_eq!(splitter.envelope(), br#"{"items":[],"metadata":{"continue":"[{"}}"#);
        }
    }
}
