//! The flags that say where this machine's sources are.

use std::path::{Path, PathBuf};

use crate::model::kubelet::{Scope, TopologyPolicy};
use crate::sources::host::cgroup::Roots;
use crate::sources::kubelet::{ConfigLocator, Configz, ConfigzUse, KubeletPaths};
use crate::sources::node::Host;
use crate::sources::node::reader::default_node_name;
use crate::sources::platform;

const DEFAULT_KUBELET_DIR: &str = "/var/lib/kubelet";
const SYSFS: &str = "/sys";
const CGROUP_ROOT: &str = "/sys/fs/cgroup";
const SETTINGS: &str = "The kubelet's settings";

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "On the node itself")]
pub(crate) struct NodeArgs {
    /// What this machine's Node is called [default: NODE_NAME, then the host name]
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub node_name: Option<String>,

    /// Where sysfs is mounted
    #[arg(long, value_name = "DIR", default_value = SYSFS)]
    pub sysfs: PathBuf,

    /// Where the cgroup tree is mounted
    #[arg(long, value_name = "DIR", default_value = CGROUP_ROOT)]
    pub cgroup_root: PathBuf,

    /// Where procfs is mounted
    #[arg(long, value_name = "DIR", default_value = "/proc")]
    pub procfs: PathBuf,

    /// The kubelet's folder, with its socket, checkpoints and config.yaml
    #[arg(long, value_name = "DIR", default_value = DEFAULT_KUBELET_DIR)]
    pub kubelet_dir: PathBuf,

    /// The podresources socket [default: pod-resources/kubelet.sock in --kubelet-dir]
    #[arg(long, value_name = "PATH", hide_short_help = true)]
    pub podresources_socket: Option<PathBuf>,

    /// The kubelet's configuration file [default: config.yaml in --kubelet-dir]
    #[arg(long, value_name = "FILE", hide_short_help = true, help_heading = SETTINGS)]
    pub kubelet_config: Option<PathBuf>,

    /// The kubelet's drop-in folder [default: the file's name with .d, or kubelet.conf.d in --kubelet-dir]
    #[arg(long, value_name = "DIR", hide_short_help = true, help_heading = SETTINGS)]
    pub kubelet_config_dir: Option<PathBuf>,

    /// When to ask the running kubelet for its configuration
    #[arg(long, value_name = "WHEN", value_enum, default_value_t, hide_short_help = true, help_heading = SETTINGS)]
    pub configz: ConfigzUse,

    /// Where to ask, such as https://10.0.0.7:10250 [default: the Node's internal address]
    #[arg(long, value_name = "URL", hide_short_help = true, help_heading = SETTINGS)]
    pub kubelet_url: Option<http::Uri>,

    /// Also trust this certificate or authority, besides the cluster's and the kubelet's pki/kubelet.crt
    #[arg(long, value_name = "FILE", hide_short_help = true, help_heading = SETTINGS)]
    pub kubelet_ca: Option<PathBuf>,

    /// Take this as the kubelet's topology policy, whatever its configuration says
    #[arg(long, value_name = "POLICY", value_enum, hide_short_help = true, help_heading = SETTINGS)]
    pub topology_manager_policy: Option<TopologyPolicy>,

    /// Take this as the kubelet's topology scope, whatever its configuration says
    #[arg(long, value_name = "SCOPE", value_enum, hide_short_help = true, help_heading = SETTINGS)]
    pub topology_manager_scope: Option<Scope>,
}

impl NodeArgs {
    pub(crate) fn node_name(&self) -> String {
        self.node_name.clone().unwrap_or_else(default_node_name)
    }

    pub(crate) fn roots(&self) -> Roots {
        Roots {
            cgroup: self.cgroup_root.clone(),
            procfs: self.procfs.clone(),
            sysfs: self.sysfs.clone(),
            page_bytes: platform::page_bytes(),
        }
    }

    pub(super) fn host(&self) -> anyhow::Result<Host> {
        let (kubelet, locator) = (self.kubelet_paths()?, self.config_locator());
        Ok(Host { name: self.node_name(), roots: self.roots(), kubelet, locator })
    }

    /// Whether the user said where a source is, and so means the machine that we run on.
    pub(super) fn points_at_host(&self) -> bool {
        let paths = [(&self.kubelet_dir, DEFAULT_KUBELET_DIR), (&self.sysfs, SYSFS), (&self.cgroup_root, CGROUP_ROOT)];
        self.podresources_socket.is_some() || paths.iter().any(|(given, usual)| *given != Path::new(usual))
    }

    pub(crate) fn kubelet_paths(&self) -> anyhow::Result<KubeletPaths> {
        let mut paths = KubeletPaths::under(&self.kubelet_dir);
        if let Some(socket) = &self.podresources_socket {
            paths.socket =
                socket.to_str().and_then(|url| url.strip_prefix("unix://")).map_or(socket.clone(), PathBuf::from);
        }
        Ok(paths.with_config(self.kubelet_config.clone(), self.kubelet_config_dir.clone())?)
    }

    pub(crate) fn config_locator(&self) -> ConfigLocator {
        ConfigLocator {
            configz_use: self.configz,
            configz: Configz { url: self.kubelet_url.clone(), ca_file: self.kubelet_ca.clone(), token_file: None },
            policy: self.topology_manager_policy,
            scope: self.topology_manager_scope,
        }
    }
}
