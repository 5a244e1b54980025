//! The images that a pod runs.

use super::pod::Pod;

/// One container's image.
#[derive(Debug)]
pub(super) struct ImageUse {
    pub container: String,
    pub name: String,
    pub id: String,
}

impl ImageUse {
    pub(super) fn all_of(pod: &Pod) -> Vec<Self> {
        let used = pod.status.every_container().map(|status| {
            let id = status.image_id.strip_prefix("docker-pullable://").unwrap_or(&status.image_id);
            // Runtimes rewrite the name in the status.
            let in_spec = pod.spec.every_container().find(|container| container.name == status.name);
            let name = in_spec.map_or(&status.image, |container| &container.image);
            let name = if name.starts_with("sha256") { id } else { name };
            Self { container: status.name.clone(), name: name.to_owned(), id: id.to_owned() }
        });
        used.filter(|image| !image.id.is_empty()).collect()
    }

    /// A bare digest cannot be pulled.
    pub(super) fn pull_ref(&self) -> &str {
        if self.id.starts_with("sha256:") { &self.name } else { &self.id }
    }
}
