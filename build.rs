//! Compiles `proto/` with protox, so that building needs no `protoc`.

use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        .build_client(false)
        .build_server(false)
        .build_transport(false)
        // Both requests are empty, and the client sends `()` for them.
        .message_attribute(".v1.ListPodResourcesRequest", "#[allow(dead_code)]")
        .message_attribute(".v1.AllocatableResourcesRequest", "#[allow(dead_code)]")
        // Fixture folders hold the replies as protobuf JSON.
        .message_attribute(".v1", r#"#[derive(serde::Deserialize)] #[serde(default, rename_all = "camelCase")]"#)
        .field_attribute("cpu_ids", r#"#[serde(deserialize_with = "super::replay::numbers")]"#)
        .field_attribute("size", r#"#[serde(deserialize_with = "super::replay::number")]"#)
        .field_attribute("ID", r#"#[serde(rename = "ID", deserialize_with = "super::replay::number")]"#)
        .compile_fds(protox::compile(["podresources.proto"], ["proto"])?)?;
    let kubernetes = protox::compile(["kubernetes.proto"], ["proto"])?;
    tonic_prost_build::configure().bytes(".").compile_fds(kubernetes)?;
    let katalyst = protox::compile(["eviction.proto", "registration.proto"], ["proto/katalyst"])?;
    tonic_prost_build::configure().build_client(false).build_transport(false).compile_fds(katalyst)?;
    Ok(())
}
