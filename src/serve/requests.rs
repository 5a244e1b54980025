//! HTTP/1.1, plain or over TLS, with each request's body read whole.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::timeout;

use super::listener::{Limits, PATIENCE, accept};
use super::reply::{self, Reply};
use super::tls::Acceptor;

/// Bounds a request's head too.
const BUFFER: usize = 16 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Serves for ever. An answer whose client hangs up is dropped unfinished.
pub(crate) async fn http<F>(
    listener: TcpListener,
    mut tls: Option<Acceptor>,
    limits: Limits,
    answer: impl Fn(Request<Bytes>) -> F + Send + Sync + 'static,
) where
    F: Future<Output = Reply> + Send + 'static,
{
    let answer = Arc::new(answer);
    accept(listener, limits, |stream| {
        let (tls, answer) = (tls.as_mut().map(Acceptor::current), answer.clone());
        async move {
            let stream: Box<dyn Stream> = match tls {
                Some(tls) => Box::new(timeout(PATIENCE, tls?.accept(stream)).await.ok()?.ok()?),
                None => Box::new(stream),
            };
            let service = service_fn(|request| async {
                Ok::<_, Infallible>(match whole(request, limits.body).await {
                    Ok(request) => answer(request).await,
                    Err((status, why)) => reply::text(status, why),
                })
            });
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(limits.keep_alive);
            server.keep_alive(limits.keep_alive.is_some()).max_buf_size(BUFFER);
            server.serve_connection(TokioIo::new(stream), service).await.ok()
        }
    })
    .await;
}

async fn whole(request: Request<Incoming>, limit: usize) -> Result<Request<Bytes>, (StatusCode, String)> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the request's body is over {limit} bytes"));
    let (head, body) = request.into_parts();
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match timeout(PATIENCE, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(Request::from_parts(head, body.to_bytes())),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err((StatusCode::BAD_REQUEST, error.to_string())),
        Err(_) => Err((StatusCode::REQUEST_TIMEOUT, format!("the request's body took over {PATIENCE:?}"))),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    /// The status lines and bodies that an echoing server sends until it closes the connection.
    async fn replies(keep_alive: Option<Duration>, sent: &str) -> Vec<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let echo = |request: Request<Bytes>| async move { reply::text(StatusCode::OK, request.body().escape_ascii()) };
        tokio::spawn(http(listener, None, Limits { connections: 1, body: 4, keep_alive }, echo));
        client.write_all(sent.as_bytes()).await.unwrap();
        let mut received = String::new();
        client.read_to_string(&mut received).await.unwrap();
        received.lines().filter(|line| !line.is_empty() && !line.contains(": ")).map(str::to_owned).collect()
    }

    fn post(body: &str) -> String {
        format!("POST / HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    }

    #[tokio::test]
    async fn a_connection_serves_one_request_or_is_kept_until_it_idles() {
        let (two, ok) = (post("ab") + &post("cdef"), "HTTP/1.1 200 OK");
        assert_eq!(replies(None, &two).await, [ok, "ab"]);
        assert_eq!(replies(Some(Duration::from_millis(300)), &two).await, [ok, "ab", ok, "cdef"]);
    }

    #[tokio::test]
    async fn a_body_over_the_limit_is_refused_whether_it_is_announced_or_not() {
        let chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nabcde\r\n0\r\n\r\n";
        for sent in [&post("abcde"), chunked] {
            let refusal = ["HTTP/1.1 413 Payload Too Large", "the request's body is over 4 bytes"];
            assert_eq!(replies(None, sent).await, refusal);
        }
    }
}
