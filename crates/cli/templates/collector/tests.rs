use rocprof_rs_plugin_api::testing::{TestHost, json};
use rocprof_rs_plugin_api::{Result, Shape};

#[test]
fn records_the_available_memory() -> Result<()> {
    let host = TestHost::new(json!({ "period": 1_000_000_000 }))?;
    host.start()?;
    let events = host.finish()?;
    assert_eq!((events[0].name.as_str(), events[0].shape), ("available memory", Shape::COUNTER));
    assert!(events[0].value > 1e6);
    Ok(())
}
