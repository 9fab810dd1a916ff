//! The sandbox as a process of its own, for benchmarks and browser tests: `nixie-sandbox [PORT]`.

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = std::env::args().nth(1).map_or(Ok(0), |port| port.parse())?;
    let sandbox = nixie_sandbox::Sandbox::new(1);
    println!("{}", sandbox.listen(port)?);
    sandbox.animate();
    Ok(tokio::signal::ctrl_c().await?)
}
