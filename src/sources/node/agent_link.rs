//! Reaches one node's agent by port-forward. What names a pod is served on the agent's loopback only.

use std::collections::BTreeSet;

use anyhow::{Context, bail, ensure};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;

use crate::model::cgroups::{Cgroups, Zones};
use crate::model::cluster::{Phase, Pod};
use crate::model::kubelet::PodName;
use crate::model::snapshot::{self, Snapshot};
use crate::sources::cluster::{Api, escape, paths};

pub(crate) const DETAIL_PORT: u16 = 9111;
const AGENT_LABELS: &str = "app.kubernetes.io/name=numawatch,app.kubernetes.io/component=agent";
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(30);

pub(crate) struct AgentLink {
    api: Api,
    pod: PodName,
}

impl AgentLink {
    /// The list path for every agent's pod.
    pub(crate) fn all_agents() -> String {
        format!("{}?labelSelector={}", paths::PODS, escape(AGENT_LABELS))
    }

    /// The list path for the agent's pods on one node.
    pub(crate) fn agents_on(node_name: &str) -> String {
        format!("{}&labelSelector={}", paths::pods_on(node_name), escape(AGENT_LABELS))
    }

    pub(crate) async fn find(api: &Api, node_name: &str) -> anyhow::Result<Self> {
        let path = Self::agents_on(node_name);
        let pods: Vec<Pod> = api.list(&path).await.context("cannot look for the numawatch agent")?;
        let running = pods.iter().filter(|pod| pod.status.phase == Phase::Running);
        // Anyone can put these labels on a pod of their own.
        let namespaces: BTreeSet<&str> = running.clone().map(|pod| &*pod.metadata.namespace).collect();
        ensure!(
            namespaces.len() <= 1,
            "pods in several namespaces ({}) are labelled as the agent of node {node_name}; remove the one that is not",
            crate::base::text::join(namespaces, ", ")
        );
        let Some(pod) = running.min_by_key(|pod| pod.is_being_deleted()) else {
            bail!("no numawatch agent runs on node {node_name}; install it, or run this command on the node");
        };
        Ok(Self { api: api.clone(), pod: pod.name() })
    }

    pub(crate) async fn snapshot(&self) -> anyhow::Result<Snapshot> {
        Ok(Snapshot::parse("the agent's snapshot".as_ref(), &self.get("/snapshot").await?)?)
    }

    /// A fresh reading of the node's real use, which takes the agent half a second.
    pub(crate) async fn cgroups(&self) -> anyhow::Result<Cgroups> {
        Ok(crate::base::input::parse_json("the agent's cgroup figures".as_ref(), &self.get("/usage").await?)?)
    }

    /// The same for the zones alone.
    pub(crate) async fn zones(&self) -> anyhow::Result<Zones> {
        Ok(crate::base::input::parse_json("the agent's zone figures".as_ref(), &self.get("/usage/zones").await?)?)
    }

    pub(crate) async fn get(&self, route: &str) -> anyhow::Result<String> {
        let reply = tokio::time::timeout(TIMEOUT, self.forward(route)).await;
        let reply = reply.unwrap_or_else(|_| bail!("no answer within {TIMEOUT:?}"));
        reply.with_context(|| format!("cannot read {route} from the agent {} by port-forward", self.pod))
    }

    async fn forward(&self, route: &str) -> anyhow::Result<String> {
        let pods =
            kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.api.client().clone(), &self.pod.namespace);
        let mut tunnel = pods.portforward(&self.pod.name, &[DETAIL_PORT]).await?;
        let stream = tunnel.take_stream(DETAIL_PORT).context("the tunnel has no stream")?;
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
}
