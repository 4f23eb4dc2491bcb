use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=twinsign");
    let files =
        ["signer", "admin", "audit", "peer"].map(|name| format!("twinsign/v1/{name}.proto"));
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;

    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out_dir.join("descriptor.bin"), compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure()
        // These are megabytes, so they are not copied out of the receive buffer.
        .bytes(".twinsign.v1.RunRequest")
        .bytes(".twinsign.v1.RunResponse")
        .boxed(".twinsign.v1.RunRequest.frame.keygen")
        .boxed(".twinsign.v1.RunRequest.frame.refresh")
        .compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
