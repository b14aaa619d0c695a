use rocprof_rs_plugin_api::testing::{TestEvent, TestHost, json};
use rocprof_rs_plugin_api::{Kind, Result};

#[test]
fn lists_the_long_spans() -> Result<()> {
    let host = TestHost::new(json!({ "shortest": 10 }))?;
    let events = [TestEvent::span("long", Kind::RANGE, 0, 50), TestEvent::span("short", Kind::CALL, 1, 2)];
    host.export(&["my-plugin"], &events)?;
    let text = std::fs::read_to_string(host.output().join(super::FILE))?;
    assert_eq!(text, "{\"kind\":\"range\",\"name\":\"long\",\"ns\":50}\n");
    Ok(())
}
