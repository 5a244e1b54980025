//! Takes `:authority` out of a client's requests before hyper sees them.
//!
//! Katalyst's gRPC client sends the socket's path there. That is no host name, so the h2 crate resets the stream
//! (hyperium/h2#487). Headers are compressed against earlier ones, so each block is decoded and encoded anew.

use std::io;

use loona_hpack::{Decoder, Encoder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const PREFACE_BYTES: usize = 24;
/// HTTP/2's initial limit on a frame, which we never raise. It is our limit on a request's headers too.
const FRAME_LIMIT: usize = 16_384;
const TABLE_BYTES: usize = 4096;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;

const END_STREAM: u8 = 0x01;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;

/// Copies the client's side of an HTTP/2 connection. It ends only with an error, such as the end of the input.
pub(super) async fn strip(mut client: impl AsyncRead + Unpin, mut server: impl AsyncWrite + Unpin) -> io::Result<()> {
    let mut preface = [0; PREFACE_BYTES];
    client.read_exact(&mut preface).await?;
    server.write_all(&preface).await?;
    let (mut decoder, mut encoder) = (Decoder::new(), Encoder::new());
    decoder.set_max_allowed_table_size(TABLE_BYTES);
    loop {
        let mut frame = Frame::read(&mut client).await?;
        if frame.kind == HEADERS {
            let headers = decode(&mut decoder, &header_block(&frame, &mut client).await?)?;
            frame.payload = encoder.encode(headers.iter().map(|(name, value)| (&name[..], &value[..])));
            frame.flags = frame.flags & END_STREAM | END_HEADERS;
        }
        server.write_all(&frame.to_bytes()).await?;
    }
}

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut head = [0; 9];
        from.read_exact(&mut head).await?;
        let [l0, l1, l2, kind, flags, stream @ ..] = head;
        let mut payload = vec![0; within_limit(u32::from_be_bytes([0, l0, l1, l2]) as usize)?];
        from.read_exact(&mut payload).await?;
        Ok(Self { kind, flags, stream: u32::from_be_bytes(stream), payload })
    }

    fn to_bytes(&self) -> Vec<u8> {
        let length = (self.payload.len() as u32).to_be_bytes();
        [&length[1..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload].concat()
    }
}

/// The compressed headers that start in this frame, without its padding and priority.
async fn header_block(first: &Frame, rest: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let has = |flag| first.flags & flag != 0;
    let padding = first.payload.first().filter(|_| has(PADDED)).map_or(0, |&bytes| usize::from(bytes));
    let start = usize::from(has(PADDED)) + 5 * usize::from(has(PRIORITY));
    let fragment = first.payload.len().checked_sub(padding).and_then(|end| first.payload.get(start..end));
    let mut block = fragment.ok_or_else(|| malformed("a frame is shorter than its padding"))?.to_vec();
    let mut is_whole = has(END_HEADERS);
    while !is_whole {
        let next = Frame::read(rest).await?;
        if next.kind != CONTINUATION || next.stream != first.stream {
            return Err(malformed("headers break off"));
        }
        block.extend(next.payload);
        within_limit(block.len())?;
        is_whole = next.flags & END_HEADERS != 0;
    }
    Ok(block)
}

fn decode(decoder: &mut Decoder<'_>, block: &[u8]) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let (mut headers, mut size) = (Vec::new(), 0);
    let decoded = decoder.decode_with_cb(block, |name, value| {
        // HPACK's own measure, which is more than any encoding of the header takes.
        size += name.len() + value.len() + 32;
        if size <= FRAME_LIMIT && *name != *b":authority" {
            headers.push((name.into_owned(), value.into_owned()));
        }
    });
    decoded.map_err(malformed)?;
    within_limit(size).map(|_| headers)
}

fn within_limit(bytes: usize) -> io::Result<usize> {
    if bytes <= FRAME_LIMIT { Ok(bytes) } else { Err(malformed("a frame or its headers are over 16 KiB")) }
}

fn malformed(problem: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    const REQUEST: [(&[u8], &[u8]); 3] = [(b":authority", b"/run/a.sock"), (b":path", b"/a/B"), (b"te", b"trailers")];

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Vec<u8> {
        Frame { kind, flags, stream: 1, payload: payload.to_vec() }.to_bytes()
    }

    /// What the server gets after the preface, and why the copy ended.
    fn stripped(frames: &[Vec<u8>]) -> (Vec<u8>, io::ErrorKind) {
        let (input, mut output) = ([vec![0; PREFACE_BYTES], frames.concat()].concat(), Vec::new());
        let end = futures_util::FutureExt::now_or_never(strip(&input[..], &mut output)).unwrap().unwrap_err();
        (output.split_off(PREFACE_BYTES), end.kind())
    }

    #[test]
    fn only_the_authority_is_lost_however_the_headers_are_framed() {
        let (mut client, mut server) = (Encoder::new(), Encoder::new());
        let (first, second) = (client.encode(REQUEST), client.encode(REQUEST));
        let padded = [&[2][..], &[0; 5], &first[..4], &[0; 2]].concat();
        let sent = [
            frame(HEADERS, PADDED | PRIORITY, &padded),
            frame(CONTINUATION, END_HEADERS, &first[4..]),
            frame(0, END_STREAM, b"data"),
            frame(HEADERS, END_HEADERS | END_STREAM, &second),
        ];
        let mut kept = |flags| frame(HEADERS, flags, &server.encode(REQUEST[1..].iter().copied()));
        let expected = [kept(END_HEADERS), sent[2].clone(), kept(END_HEADERS | END_STREAM)].concat();
        assert_eq!(stripped(&sent), (expected, io::ErrorKind::UnexpectedEof));
    }

    #[test]
    fn oversized_or_broken_headers_end_the_connection() {
        let swelling = vec![0x82; 1000];
        for frames in [
            vec![frame(0, 0, &[0; FRAME_LIMIT + 1])],
            vec![frame(HEADERS, END_HEADERS, &swelling)],
            vec![frame(HEADERS, END_HEADERS | PADDED, &[9, 0])],
            vec![frame(HEADERS, 0, &[0x82]), frame(0, 0, b"data")],
        ] {
            assert_eq!(stripped(&frames), (Vec::new(), io::ErrorKind::InvalidData));
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn any_header_block_is_refused_or_passed_on_in_one_frame(flags: u8, block: Vec<u8>) {
            let (output, _) = stripped(&[frame(HEADERS, flags, &block)]);
            prop_assert!(output.is_empty() || output[3] == HEADERS && output[4] & END_HEADERS != 0);
        }
    }
}
