//! Keeps a copy of the few files that the agent needs, so that the agent need not see the kubelet's folder.
//!
//! That folder holds the node's credentials. This runs in a container of its own, with no token and no port.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixListener;

use super::file_events::{FileEvent, FileEvents};
use crate::base::text::printable;
use crate::sources::kubelet::{self, CheckpointFiles, Configz, KubeletPaths, Stamp, handover, next_start};
use crate::sources::whole_file;

/// How often to look while inotify is missing.
const BLIND_POLL: Duration = Duration::from_secs(1);

/// Never returns, but with an error at the start.
pub(crate) async fn run(original: KubeletPaths, configz: Configz, to: &Path) -> anyhow::Result<()> {
    let mut events = FileEvents::new(original.clone(), None);
    let mut is_watching = watch(&mut events);
    let started = Handover::start(original, configz, to);
    let (mut copy, listener) = started.with_context(|| format!("--to: cannot fill {}", to.display()))?;
    tracing::info!(to = %to.display(), "handing over the kubelet's checkpoints, configuration and certificate");
    loop {
        let event = tokio::select! {
            event = events.next() => event,
            () = tokio::time::sleep(BLIND_POLL), if !is_watching => FileEvent::Unknown,
            Ok((mut reader, _)) = listener.accept() => {
                let answer = copy.refresh().map_or_else(|error| format!("{error:#}"), |_| handover::CURRENT.into());
                // A reader that has gone needs no answer.
                let _ = reader.write_all(answer.as_bytes()).await;
                continue;
            }
        };
        if event > FileEvent::State && (is_watching || events.renew().is_ok()) {
            is_watching = watch(&mut events);
        }
        // The kubelet's other files are signals too. A failure is told to the reader that this wakes.
        // A checkpoint that needs no copy now was copied a moment ago, which was its signal.
        if !copy.refresh().is_ok_and(|has_copied| has_copied || event == FileEvent::Checkpoint) {
            let _ = whole_file::replace(&to.join("changed"), "");
        }
    }
}

/// For `doctor`, which must see the files as the kubelet would.
async fn tell_next_start(listener: UnixListener, original: KubeletPaths) {
    while let Ok((mut asker, _)) = listener.accept().await {
        let original = original.clone();
        tokio::spawn(async move {
            let next = next_start::read_files(&original, asker.read_u8().await? != 0);
            asker.write_all(&serde_json::to_vec(&next)?).await
        });
    }
}

fn watch(events: &mut FileEvents) -> bool {
    events.renew().inspect_err(|error| tracing::warn!("{error}")).unwrap_or(false)
}

struct Handover {
    original: KubeletPaths,
    paths: KubeletPaths,
    configz: Configz,
    /// The files that were copied last. While one is open, no later version can get its inode.
    checkpoints: [Option<(Stamp, File)>; 3],
    /// The socket of the kubelet whose settings were copied.
    kubelet: Option<Stamp>,
}

impl Handover {
    fn start(original: KubeletPaths, configz: Configz, to: &Path) -> anyhow::Result<(Self, UnixListener)> {
        let paths = KubeletPaths::saved_in(to);
        fs::create_dir_all(paths.device_plugins())?;
        fs::create_dir_all(paths.certificate().parent().unwrap_or(to))?;
        anyhow::ensure!(fs::canonicalize(to)? != fs::canonicalize(&original.root)?, "it is the kubelet's own folder");
        let mut copy = Self { original, paths, configz, checkpoints: Default::default(), kubelet: None };
        copy.copy_settings()?;
        copy.refresh()?;
        let bind = |socket: &Path| remove(socket).and_then(|()| UnixListener::bind(socket));
        let listener = bind(&handover::socket(&copy.paths))?;
        tokio::spawn(tell_next_start(bind(&handover::next_start_socket(&copy.paths))?, copy.original.clone()));
        // Last, so that whoever can reach the kubelet through the copy finds all the rest there.
        if let Some((folder, link)) = copy.original.socket.parent().zip(copy.paths.socket.parent())
            && !link.is_symlink()
        {
            std::os::unix::fs::symlink(std::path::absolute(folder)?, link)?;
        }
        Ok((copy, listener))
    }

    /// Returns whether a checkpoint has changed.
    fn refresh(&mut self) -> anyhow::Result<bool> {
        // A kubelet reads its settings as it starts, and then makes a new socket.
        let kubelet = self.original.socket.metadata().ok().map(Stamp::from);
        if kubelet.is_some() && kubelet != self.kubelet {
            self.copy_settings()?;
            self.kubelet = kubelet;
        }
        let mut has_changed = false;
        let pairs = CheckpointFiles::paths(&self.original).into_iter().zip(CheckpointFiles::paths(&self.paths));
        for ((from, to), last) in pairs.zip(&mut self.checkpoints) {
            has_changed |=
                copy_if_changed(&from, &to, last).with_context(|| format!("cannot copy {}", from.display()))?;
        }
        Ok(has_changed)
    }

    /// These are written anew from what we read of them, as both files can hold secrets too.
    fn copy_settings(&self) -> anyhow::Result<()> {
        let warn = |error: &_| tracing::warn!("{}", printable(&format!("not handed over: {error}")));
        match kubelet::read_config(&self.original).inspect_err(warn) {
            Ok(Some(config)) => whole_file::replace(&self.paths.config_file, &serde_json::to_string(&config)?)?,
            _ => remove(&self.paths.config_file)?,
        }
        let certificates = self.configz.certificates(&self.original).inspect_err(warn).unwrap_or_default();
        let pem = |der| format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", STANDARD.encode(der));
        Ok(whole_file::replace(&self.paths.certificate(), &certificates.iter().map(pem).collect::<String>())?)
    }
}

fn copy_if_changed(from: &Path, to: &Path, last: &mut Option<(Stamp, File)>) -> io::Result<bool> {
    match from.metadata().map(Stamp::from) {
        Ok(now) if last.as_ref().is_some_and(|(copied, _)| *copied == now) => Ok(false),
        Ok(_) => {
            let mut file = File::open(from)?;
            let stamp = file.metadata()?.into();
            swap_in(to, &mut file)?;
            *last = Some((stamp, file));
            Ok(true)
        }
        Err(absent) if absent.kind() == io::ErrorKind::NotFound => remove(to).map(|()| last.take().is_some()),
        Err(other) => Err(other),
    }
}

/// Exchanges the names, since ext4 writes a file to disk when it is renamed over another, and a copy need not last.
fn swap_in(path: &Path, content: &mut File) -> io::Result<()> {
    let draft = path.with_file_name(".draft");
    remove(&draft)?;
    io::copy(content, &mut File::create_new(&draft)?)?;
    match renameat_with(CWD, &draft, CWD, path, RenameFlags::EXCHANGE) {
        Ok(()) => fs::remove_file(draft),
        // There is no earlier copy, or this file system cannot exchange.
        Err(_) => fs::rename(draft, path),
    }
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::folder;

    #[tokio::test]
    async fn after_catching_up_the_copy_has_every_change_and_no_secret() {
        let config = "topologyManagerScope: pod\nstaticPodURLHeader: {Authorization: [hunter2]}";
        let original =
            folder(&[("config.yaml", config), ("kubeconfig", "hunter2"), ("pod-resources/kubelet.sock", "")]);
        let to = folder(&[("memory_manager_state", "left from before")]);
        let (from, copy) = (KubeletPaths::saved_in(original.path()), KubeletPaths::under(to.path()));
        let copied = |name| fs::read_to_string(to.path().join(name)).ok();
        let check = async {
            for version in ["1", "2", "3"] {
                whole_file::replace(&original.path().join("cpu_manager_state"), version).unwrap();
                handover::catch_up(&copy).await.unwrap();
                assert_eq!(copied("cpu_manager_state").as_deref(), Some(version));
            }
            assert_eq!([copied("memory_manager_state"), copied("kubeconfig")], [None, None]);
            assert_eq!(kubelet::read_config(&copy).unwrap(), kubelet::read_config(&from).unwrap());
            assert!(!copied("config.yaml").unwrap().contains("hunter2"));

            whole_file::replace(&from.config_file, "reservedSystemCPUs: '3'").unwrap();
            let next = next_start::read(&copy, false).await.unwrap();
            assert_eq!(next.untried_config.unwrap().reserved_system_cpus.to_string(), "3");
        };
        tokio::select! {
            biased;
            ended = run(from.clone(), Configz::default(), to.path()) => panic!("{ended:?}"),
            () = check => {}
        }
        assert!(handover::catch_up(&copy).await.unwrap_err().to_string().contains("not running"));
    }
}
