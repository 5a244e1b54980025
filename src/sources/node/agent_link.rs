//! Reaches one node's agent by port-forward. What names a pod is served on the agent's loopback only.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::{Context, bail, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use crate::base::text;
use crate::model::cgroups::{Cgroups, Zones};
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::cluster::{Api, is_agent, paths};

pub(crate) const DETAIL_PORT: u16 = 9111;
/// A drop-in pod has only its peer's labels. What it shares with all others is the command that it runs.
const DROP_IN_COMMANDS: [&str; 2] = ["resource-topology-exporter", "nfd-topology-updater"];
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub(super) struct AgentLink {
    api: Api,
    pod: PodName,
}

impl AgentLink {
    pub(super) async fn find(api: &Api, node_name: &str) -> anyhow::Result<Self> {
        let (mut agents, mut drop_ins) = (Vec::new(), Vec::new());
        let sort = |object: Value| match Pod::deserialize(&object) {
            Ok(pod) if pod.status.phase == Phase::Running && is_agent(&pod) => agents.push(pod),
            Ok(pod) if pod.status.phase == Phase::Running && runs_a_peers_command(&object) => drop_ins.push(pod),
            _ => {}
        };
        api.for_each(&paths::pods_on(node_name), sort).await.context("cannot look for the numawatch agent")?;
        let pods = if agents.is_empty() { drop_ins } else { agents };
        // Anyone can give a pod of their own these labels, or that command.
        let namespaces: BTreeSet<&str> = pods.iter().map(|pod| &*pod.metadata.namespace).collect();
        ensure!(
            namespaces.len() <= 1,
            "pods in several namespaces ({}) pass for the agent of node {node_name}; remove the one that is not",
            text::join(namespaces, ", ")
        );
        let Some(pod) = pods.iter().min_by_key(|pod| pod.is_being_deleted()) else {
            bail!("no numawatch agent runs on node {node_name}; install it, or run this command on the node");
        };
        Ok(Self { api: api.clone(), pod: pod.name() })
    }

    pub(super) async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        Ok(Snapshot::parse("the agent's snapshot".as_ref(), &self.get("/snapshot").await?)?)
    }

    /// A fresh reading of the node's real use, which takes the agent half a second.
    pub(super) async fn cgroups(&self) -> anyhow::Result<Cgroups> {
        Ok(crate::base::input::parse_json("the agent's cgroup figures".as_ref(), &self.get("/usage").await?)?)
    }

    /// The same for the zones alone.
    pub(super) async fn zones(&self) -> anyhow::Result<Zones> {
        Ok(crate::base::input::parse_json("the agent's zone figures".as_ref(), &self.get("/usage/zones").await?)?)
    }

    /// For a command in the agent's own pod. `None` if nothing listens.
    pub(super) async fn get_here(route: &str) -> Option<anyhow::Result<String>> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, DETAIL_PORT)).await.ok()?;
        Some(tokio::time::timeout(TIMEOUT, request(stream, route)).await.context("the agent does not answer").flatten())
    }

    pub(super) async fn get(&self, route: &str) -> anyhow::Result<String> {
        let reply = tokio::time::timeout(TIMEOUT, self.forward(route)).await;
        let reply = reply.unwrap_or_else(|_| bail!("no answer within {TIMEOUT:?}"));
        reply.with_context(|| format!("cannot read {route} from the agent {} by port-forward", self.pod))
    }

    async fn forward(&self, route: &str) -> anyhow::Result<String> {
        let pods =
            kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.api.client().clone(), &self.pod.namespace);
        let mut tunnel = pods.portforward(&self.pod.name, &[DETAIL_PORT]).await?;
        let stream = tunnel.take_stream(DETAIL_PORT).context("the tunnel has no stream")?;
        request(stream, route).await
    }
}

async fn request(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, route: &str) -> anyhow::Result<String> {
    let (mut sender, driver) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(driver);
    let request =
        http::Request::get(route).header(http::header::HOST, "localhost").body(Empty::<bytes::Bytes>::new())?;
    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, snapshot::LIMIT).collect().await.map_err(anyhow::Error::from_boxed)?;
    let text = String::from_utf8(body.to_bytes().into())?;
    ensure!(head.status.is_success(), "{}", text.trim());
    Ok(text)
}

fn runs_a_peers_command(pod: &Value) -> bool {
    let containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let mut programs = containers.filter_map(|container| container["command"][0].as_str()?.rsplit('/').next());
    programs.any(|program| DROP_IN_COMMANDS.contains(&program))
}
