//! Cuts a watch's reply into changes, whichever way it is encoded.

use std::io::BufRead;

use anyhow::ensure;
use bytes::{Buf, Bytes, BytesMut};
use kube::core::Status;
use prost::Message;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Watched;
use super::api::OBJECT_LIMIT;
use super::protobuf::{self, Decode, wire};
use crate::model::cluster::Metadata;

#[derive(Debug, PartialEq)]
pub(super) enum Change<T> {
    Stored(T),
    Deleted(T),
    /// Nothing has changed up to this resource version.
    Bookmark(String),
    Failed(Box<Status>),
}

pub(super) struct Changes<T> {
    /// `None` reads JSON.
    decode: Option<Decode<T>>,
    unread: BytesMut,
    /// This much of `unread` is known to have no newline.
    searched: usize,
}

impl<T: Watched> Changes<T> {
    pub(super) fn new(decode: Option<Decode<T>>) -> Self {
        Self { decode, unread: BytesMut::new(), searched: 0 }
    }

    pub(super) fn feed(&mut self, chunk: &[u8]) {
        self.unread.extend_from_slice(chunk);
    }

    /// `None` until all of the next change has been fed.
    pub(super) fn next(&mut self) -> anyhow::Result<Option<Change<T>>> {
        let change = match self.decode {
            Some(decode) => self.next_frame().map(|frame| from_protobuf(frame, decode)),
            None => self.next_line().map(|line| from_json(&line)),
        };
        ensure!(change.is_some() || self.unread.len() <= OBJECT_LIMIT, "an event never ends");
        change.transpose()
    }

    fn next_frame(&mut self) -> Option<Bytes> {
        let (length, rest) = self.unread.split_first_chunk()?;
        let length = rest.get(..u32::from_be_bytes(*length) as usize)?.len();
        self.unread.advance(size_of::<u32>());
        Some(self.unread.split_to(length).freeze())
    }

    fn next_line(&mut self) -> Option<BytesMut> {
        // This finds a newline many bytes at a time, and cannot fail on a slice.
        self.searched += (&self.unread[self.searched..]).skip_until(b'\n').ok()?;
        let is_whole = self.unread[..self.searched].ends_with(b"\n");
        is_whole.then(|| self.unread.split_to(std::mem::take(&mut self.searched)))
    }
}

fn from_protobuf<T: Watched>(frame: Bytes, decode: Decode<T>) -> anyhow::Result<Change<T>> {
    let event = wire::WatchEvent::decode(frame)?;
    let object = protobuf::opened(event.object.unwrap_or_default().raw)?;
    Ok(match &event.r#type[..] {
        b"ERROR" => Change::Failed(protobuf::failure(object)?.into()),
        b"BOOKMARK" => Change::Bookmark(decode(object)?.metadata().resource_version.clone()),
        b"DELETED" => Change::Deleted(decode(object)?),
        _ => Change::Stored(decode(object)?),
    })
}

fn from_json<T: Watched>(line: &[u8]) -> anyhow::Result<Change<T>> {
    #[derive(Deserialize)]
    struct Event<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    #[derive(Deserialize)]
    struct Bookmark {
        metadata: Metadata,
    }
    let event: Event<'_> = serde_json::from_slice(line)?;
    let object = event.object.get().as_bytes();
    Ok(match event.r#type {
        "ERROR" => Change::Failed(serde_json::from_slice(object)?),
        "BOOKMARK" => Change::Bookmark(serde_json::from_slice::<Bookmark>(object)?.metadata.resource_version),
        "DELETED" => Change::Deleted(serde_json::from_slice(object)?),
        _ => Change::Stored(serde_json::from_slice(object)?),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::cluster::Pod;

    fn frame(kind: &'static str, object: impl Message) -> Vec<u8> {
        let raw = [protobuf::MAGIC, &wire::Envelope { object: object.encode_to_vec().into() }.encode_to_vec()].concat();
        let event = wire::WatchEvent { r#type: kind.into(), object: Some(wire::Embedded { raw: raw.into() }) };
        [&(event.encoded_len() as u32).to_be_bytes()[..], &event.encode_to_vec()].concat()
    }

    #[test]
    fn both_encodings_give_the_same_changes_wherever_the_chunks_end() {
        let metadata = wire::Metadata { resource_version: "7".into(), ..Default::default() };
        let sent = wire::Pod { metadata: Some(metadata), ..Default::default() };
        let kinds = ["ADDED", "DELETED", "BOOKMARK"];
        let gone = frame("ERROR", wire::Failure { code: 410, message: "too old".into() });
        let frames = [kinds.map(|kind| frame(kind, sent.clone())).concat(), gone].concat();
        let line = |kind, object| format!("{}\n", json!({"type": kind, "object": object}));
        let lines = kinds.map(|kind| line(kind, json!({"metadata": {"resourceVersion": "7"}}))).concat()
            + &line("ERROR", json!({"code": 410, "message": "too old"}));

        let pod = Pod { metadata: Metadata { resource_version: "7".into(), ..Default::default() }, ..Pod::default() };
        let failure = Status { code: 410, message: "too old".into(), ..Status::default() }.into();
        let expected =
            [Change::Stored(pod.clone()), Change::Deleted(pod), Change::Bookmark("7".into()), Change::Failed(failure)];
        for (decode, reply) in [(Pod::PROTOBUF, frames), (None, lines.into_bytes())] {
            for size in 1..=reply.len() {
                let (mut changes, mut seen) = (Changes::new(decode), Vec::new());
                for chunk in reply.chunks(size) {
                    changes.feed(chunk);
                    seen.extend(std::iter::from_fn(|| changes.next().unwrap()));
                }
                assert_eq!(seen, expected);
            }
        }
    }
}
