//! Cuts a protobuf list reply into its items while it arrives.
//!
//! The reply is an envelope around a list. Every field of both has a length in front.

use anyhow::{Context, ensure};
use bytes::{Buf, Bytes, BytesMut};
use prost::Message;

use super::api::OBJECT_LIMIT;
use super::protobuf::{MAGIC, text, wire};

/// A key is the field's number, and then three bits that say "has a length".
const fn key(field: usize) -> usize {
    field << 3 | 2
}
const LIST: usize = key(2);
const METADATA: usize = key(1);
const ITEM: usize = key(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Start,
    BeforeList,
    /// With this many of its bytes to come. At 0 the list is over.
    InList(usize),
}

#[derive(Default)]
pub(super) struct ProtobufSplitter {
    unread: BytesMut,
    place: Place,
    version: String,
}

impl ProtobufSplitter {
    pub(super) fn feed(
        &mut self,
        chunk: &[u8],
        each: &mut dyn FnMut(Bytes) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.unread.extend_from_slice(chunk);
        if self.place == Place::Start && self.unread.len() >= MAGIC.len() {
            ensure!(self.unread.split_to(MAGIC.len()) == MAGIC, "it is not Kubernetes' protobuf");
            self.place = Place::BeforeList;
        }
        while let Some((key, head, length)) = self.next_field() {
            if (self.place, key) == (Place::BeforeList, LIST) {
                self.unread.advance(head);
                self.place = Place::InList(length);
                continue;
            }
            ensure!(key & 7 == 2 && length <= OBJECT_LIMIT, "one of its fields is not one that Kubernetes sends");
            if self.unread.len() < head + length {
                return Ok(());
            }
            let field = self.unread.split_to(head + length).freeze().slice(head..);
            if let Place::InList(left) = &mut self.place {
                *left = left.checked_sub(head + length).context("an item runs past the end of the list")?;
                match key {
                    METADATA => self.version = text(&wire::ListMetadata::decode(field)?.resource_version),
                    ITEM => each(field)?,
                    _ => {}
                }
            }
        }
        ensure!(self.unread.len() <= OBJECT_LIMIT, "it never ends");
        Ok(())
    }

    /// The list's resource version. A list that was cut short must never pass for a shorter one.
    pub(super) fn finish(self) -> anyhow::Result<String> {
        ensure!(self.place == Place::InList(0), "it was cut short");
        Ok(self.version)
    }

    /// Its key, the size of its key and length together, and its length.
    fn next_field(&self) -> Option<(usize, usize, usize)> {
        let mut rest = Some(&self.unread[..]).filter(|_| !matches!(self.place, Place::Start | Place::InList(0)))?;
        let mut number = || prost::decode_length_delimiter(&mut rest).ok();
        let (key, length) = (number()?, number()?);
        Some((key, self.unread.len() - rest.len(), length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(number: u8, content: &[u8]) -> Vec<u8> {
        let mut bytes = vec![number << 3 | 2];
        prost::encode_length_delimiter(content.len(), &mut bytes).unwrap();
        [&bytes, content].concat()
    }

    /// The reply up to the end of its list, and what follows that.
    fn reply(items: &[&[u8]]) -> [Vec<u8>; 2] {
        let list = items.iter().fold(field(1, &field(2, b"42")), |list, item| [list, field(2, item)].concat());
        [[MAGIC, &field(1, &field(2, b"PodList")), &field(2, &list)].concat(), [field(3, b""), field(4, b"")].concat()]
    }

    fn split(reply: &[u8], chunk_size: usize) -> anyhow::Result<(Vec<Bytes>, String)> {
        let (mut splitter, mut seen) = (ProtobufSplitter::default(), Vec::new());
        for chunk in reply.chunks(chunk_size) {
            splitter.feed(chunk, &mut |item| {
                seen.push(item);
                Ok(())
            })?;
        }
        Ok((seen, splitter.finish()?))
    }

    #[test]
    fn items_come_out_whole_wherever_the_chunks_end() {
        for items in [&[&[0x12; 200][..], b"", b"pod"][..], &[]] {
            let reply = reply(items).concat();
            for size in 1..=reply.len() {
                let (seen, version) = split(&reply, size).unwrap();
                assert_eq!((&seen[..], &*version), (&Vec::from_iter(items.iter().copied().map(Bytes::from))[..], "42"));
            }
        }
    }

    #[test]
    fn a_list_that_is_cut_short_is_refused() {
        let [whole, _] = reply(&[b"one", b"two"]);
        for end in 0..whole.len() {
            assert!(split(&whole[..end], 7).is_err(), "{end}");
        }
    }

    #[test]
    fn a_huge_item_is_refused_before_it_arrives() {
        let huge = b"\x12\xff\xff\xff\xff\x0f";
        let error = split(&[MAGIC, huge, huge].concat(), 64).unwrap_err();
        assert_eq!(error.to_string(), "one of its fields is not one that Kubernetes sends");
    }
}
