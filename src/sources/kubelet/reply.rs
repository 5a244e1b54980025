//! A gRPC reply, read field by field as it arrives. With a million devices it is larger than the agent may grow.

use bytes::{Buf, Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Body;
use prost::encoding::{WireType, decode_key, decode_varint};
use tonic::{Code, Status};

use crate::base::input::MIB;
use crate::model::kubelet::IdTooLong;
use crate::sources::error::KUBELET_TIMEOUT;

/// A device takes about 90 bytes.
const REPLY_LIMIT: usize = 256 * MIB;
/// For what is held in memory as it came, which is all but the devices.
const KEPT_LIMIT: usize = 16 * MIB;
/// A field's key and its length or value, as varints.
const LONGEST_HEAD: usize = 15;

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("it is silent")]
    Silent,
    #[error("the connection was lost")]
    Lost,
    #[error("{}", .0.message())]
    Refused(Status),
    #[error("its reply is over the limit of {0}")]
    TooLarge(String),
    #[error("its reply is not one whole protobuf message")]
    Garbled,
    #[error(transparent)]
    Undecodable(#[from] prost::DecodeError),
    #[error(transparent)]
    Id(#[from] IdTooLong),
}

pub(super) struct Reply<B> {
    body: B,
    unread: BytesMut,
    /// How much of the message is left, `unread` included.
    left: usize,
    kept: usize,
}

/// A message within the reply, by how much of the reply is left at its end.
#[derive(Clone, Copy)]
pub(super) struct Span(usize);

impl Span {
    pub(super) const WHOLE: Self = Self(0);
}

impl<B: Body<Data = Bytes> + Unpin> Reply<B> {
    pub(super) async fn open(response: http::Response<B>) -> Result<Self, Fault> {
        check(response.headers())?;
        let mut reply = Self { body: response.into_body(), unread: BytesMut::new(), left: 0, kept: 0 };
        // We accept no compression, so the first byte says nothing.
        reply.fill(5).await?;
        reply.unread.advance(1);
        reply.left = reply.unread.get_u32() as usize;
        if reply.left > REPLY_LIMIT {
            return Err(Fault::TooLarge(format!("{} MiB", REPLY_LIMIT / MIB)));
        }
        Ok(reply)
    }

    /// The status comes last.
    pub(super) async fn close(mut self) -> Result<(), Fault> {
        while self.receive().await? {
            if !self.unread.is_empty() {
                return Err(Fault::Garbled);
            }
        }
        Ok(())
    }

    /// Moves on to the next message that is field `tag` of `within`. The fields before it go to `others`.
    pub(super) async fn seek(&mut self, within: Span, tag: u32, others: &mut Vec<u8>) -> Result<Option<Span>, Fault> {
        while self.length(within) > 0 {
            self.fill(LONGEST_HEAD.min(self.left)).await?;
            let mut rest = &self.unread[..];
            let (found, kind) = decode_key(&mut rest)?;
            let value = match kind {
                WireType::Varint => decode_varint(&mut rest).map(|_| 0)?,
                WireType::LengthDelimited => decode_varint(&mut rest)?.min(REPLY_LIMIT as u64) as usize,
                WireType::ThirtyTwoBit => 4,
                WireType::SixtyFourBit => 8,
                WireType::StartGroup | WireType::EndGroup => return Err(Fault::Garbled),
            };
            let head = self.unread.len() - rest.len();
            let field = Span(self.length(within).checked_sub(head + value).ok_or(Fault::Garbled)? + within.0);
            if (found, kind) == (tag, WireType::LengthDelimited) {
                self.unread.advance(head);
                self.left -= head;
                return Ok(Some(field));
            }
            others.extend_from_slice(&self.keep(field).await?);
        }
        Ok(None)
    }

    /// How much of it is unread.
    pub(super) fn length(&self, span: Span) -> usize {
        self.left - span.0
    }

    /// Bytes that the caller drops before it reads on.
    pub(super) async fn take(&mut self, span: Span) -> Result<Bytes, Fault> {
        let length = self.length(span);
        if self.kept + length > KEPT_LIMIT {
            return Err(Fault::TooLarge(format!("{} MiB besides its devices", KEPT_LIMIT / MIB)));
        }
        self.fill(length).await?;
        self.left -= length;
        Ok(self.unread.split_to(length).freeze())
    }

    pub(super) async fn keep(&mut self, span: Span) -> Result<Bytes, Fault> {
        self.take(span).await.inspect(|bytes| self.kept += bytes.len())
    }

    async fn fill(&mut self, length: usize) -> Result<(), Fault> {
        while self.unread.len() < length {
            if !self.receive().await? {
                return Err(Fault::Garbled);
            }
        }
        Ok(())
    }

    /// False at the end.
    async fn receive(&mut self) -> Result<bool, Fault> {
        let frame = tokio::time::timeout(KUBELET_TIMEOUT, self.body.frame()).await.map_err(|_| Fault::Silent)?;
        let Some(frame) = frame.transpose().map_err(|_| Fault::Lost)? else { return Ok(false) };
        frame.trailers_ref().map(check).transpose()?;
        frame.data_ref().inspect(|data| self.unread.extend_from_slice(data));
        Ok(true)
    }
}

fn check(headers: &http::HeaderMap) -> Result<(), Fault> {
    let refusal = Status::from_header_map(headers).filter(|status| status.code() != Code::Ok);
    refusal.map_or(Ok(()), |status| Err(Fault::Refused(status)))
}

#[cfg(test)]
pub(super) mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    /// Announces a message of this length, and sends these bytes a few at a time.
    async fn announcing(length: usize, sent: &[u8]) -> Result<Reply<impl Body<Data = Bytes> + Unpin + use<>>, Fault> {
        let all = [&[0][..], &(length as u32).to_be_bytes(), sent].concat();
        let frame = |chunk| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(chunk)));
        let frames: Vec<_> = all.chunks(7).map(frame).collect();
        Reply::open(http::Response::new(StreamBody::new(futures_util::stream::iter(frames)))).await
    }

    pub(crate) async fn trickling(message: &[u8]) -> Reply<impl Body<Data = Bytes> + Unpin + use<>> {
        announcing(message.len(), message).await.unwrap()
    }

    #[tokio::test]
    async fn a_reply_over_the_limit_is_refused_at_its_first_bytes() {
        let refusal = announcing(REPLY_LIMIT + 1, &[]).await.err().unwrap();
        assert_eq!(refusal.to_string(), "its reply is over the limit of 256 MiB");
    }

    #[tokio::test]
    async fn a_reply_that_is_cut_short_or_overruns_itself_is_garbled() {
        for (length, sent) in [(9, &b"\x12\x07ab"[..]), (4, b"\x0a\x03abc"), (1, b"\x10\x01")] {
            let mut reply = announcing(length, sent).await.unwrap();
            assert!(matches!(reply.seek(Span::WHOLE, 1, &mut Vec::new()).await, Err(Fault::Garbled)), "{sent:?}");
        }
    }
}
