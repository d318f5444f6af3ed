fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=migrations");
    println!("cargo::rerun-if-changed=proto");
    // protox is a protobuf compiler in Rust, so nobody needs `protoc`.
    let files = protox::compile(["jobs.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().build_transport(false).compile_fds(files)?)
}
