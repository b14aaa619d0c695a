//! The page, as headless Chromium shows it.

use crate::play;
use e2e::Scratch;
use serde_json::{Value, json};

const HOSTILE: &str = "</script><img/src=x/onerror=alert(1)>&amp;\"";

/// Uses the page as a reader would, and leaves what it saw in the title.
const READER: &str = r#"<script>
const canvases = [...document.querySelectorAll('canvas')];
const isPainted = canvas => canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean);
const kernels = [...document.querySelectorAll('th')].find(th => th.textContent === 'Kernels' && !th.cellIndex);
const firstAfterClick = () => {
  kernels.parentNode.cells[2].click();
  return kernels.closest('table').tBodies[0].rows[0].cells[0].textContent.slice(0, 9);
};
const use = canvases.find(canvas => canvas.ariaLabel === 'GPU use'), whole = use?.toDataURL();
for (const [type, clientX] of [['pointerdown', 400], ['pointerup', 700]]) use?.dispatchEvent(new PointerEvent(type, { clientX }));
document.title = encodeURIComponent(JSON.stringify({
  charts: canvases.filter(isPainted).map(canvas => canvas.ariaLabel),
  sorted: [firstAfterClick(), firstAfterClick()],
  zooms: use?.toDataURL() !== whole,
  foreign: document.querySelectorAll('img, [src], [href]').length,
  text: document.body.innerText,
}).replace(/[^ -~]/g, '')).replace(/%(?!26|3C|3E)(..)/g, (_, code) => String.fromCharCode(parseInt(code, 16)));
</script>"#;

fn seen(scratch: &Scratch, file: &str) -> Value {
    let page = scratch.write("read.html", scratch.read(file) + READER);
    let flags = "--headless --no-sandbox --disable-gpu --no-first-run --disable-background-networking \
                 --disable-component-update --window-size=1200,900 --dump-dom";
    let browser = scratch.command("chromium").args(flags.split_whitespace());
    let output = browser.arg("--host-resolver-rules=MAP * ~NOTFOUND").arg(page).succeeds();
    let title = output.stdout.split(['<', '>']).skip_while(|part| *part != "title").nth(1).expect("a title");
    let text = title.replace("%26", "&").replace("%3C", "<").replace("%3E", ">");
    serde_json::from_str(&text).unwrap_or_else(|_| panic!("the page's script failed: {output}"))
}

#[test]
fn the_pages_draw_sort_zoom_and_keep_text_as_text() {
    let scratch = Scratch::new();
    let script =
        |us| format!("malloc=1000000 repeat=6 push=step_# push={HOSTILE} a={us} pop b=100 sync pop end");
    play(&scratch, "-d out -f none", &script(2000)).succeeds();
    scratch.rocprof(["report", "out", "--html", "report.html"]).succeeds();
    let page = seen(&scratch, "report.html");
    assert_eq!(page["charts"], json!(["Step times", "GPU use", "GPU memory", "GPU time by range"]));
    // 12.0 ms is more than 600 µs, though 12 is less than 600.
    assert_eq!(page["sorted"], json!(["planted_a", "planted_b"]));
    assert_eq!((&page["zooms"], &page["foreign"]), (&json!(true), &json!(0)));
    assert!(page["text"].as_str().unwrap().contains(HOSTILE), "{page}");

    play(&scratch, "-d slower -f none", &script(3000)).succeeds();
    scratch.rocprof(["diff", "out", "slower", "--fail-above", "5%", "--html", "diff.html"]).fails();
    let page = seen(&scratch, "diff.html");
    assert_eq!((&page["charts"], &page["foreign"]), (&json!(["Step times"]), &json!(0)));
    assert!(page["text"].as_str().unwrap().contains("fails: slower by more than 5%"), "{page}");
}
