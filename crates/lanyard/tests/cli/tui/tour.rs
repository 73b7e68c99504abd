use std::process::Command;

use lanyard_testkit::{assert_has, world};

use super::ASKING;

#[test]
fn the_tour_traces_is_refused_switches_approves_and_passes() {
    let mut world = world!();
    // The tour must need nothing of the user's, and not trip over it.
    world.write(world.home.join(".config/opencode/opencode.json"), "{ broken");
    world.env.insert("TMPDIR".into(), world.outside.display().to_string());
    world.env.insert("HTTP_PROXY".into(), world.model.origin());
    let mut terminal = world.terminal(&["tour"]);
    terminal.wait_for("replies are recorded").wait_for("1 of 3").wait_for("edit:deny").press("enter");
    terminal.wait_for("2 of 3").wait_for("never calls it").press("enter");
    // Without a fence the command needs a person instead.
    terminal.wait_until("the attempt", |screen| screen.contains("3 of 3") || screen.contains(ASKING));
    if terminal.text().contains(ASKING) {
        terminal.press("r enter").wait_for("reject ›").submit("no");
    } else if terminal.text().contains("fence:full") {
        terminal.wait_for("! run   sed -i").wait_for("thrown away");
    }
    terminal.wait_for("Press Tab").wait_for("DENIED").wait_for("is unchanged");
    terminal.press("tab").wait_for("edit:ask").wait_for("Now fix it.").press("enter");
    terminal
        .wait_for(ASKING)
        .wait_for("+     return canonical(link.strip())")
        .wait_for("opencode.json:4")
        .press("enter");
    terminal.wait_for("That is the tour").wait_for("the tests pass").press("ctrl+c ctrl+c");
    assert_eq!(terminal.finish(), 0);
    assert_has(&terminal.scrollback(), "feeds/key.py  +1 -1");
    assert_eq!(std::fs::read_dir(&world.outside).unwrap().count(), 0, "the copy is left behind");
    assert!(!world.home.join(".local").exists() && world.model.requests().is_empty());
}

#[test]
fn the_tour_has_every_file_of_the_sample() {
    let mut world = world!();
    world.env.insert("TMPDIR".into(), world.outside.display().to_string());
    let terminal = world.terminal(&["tour"]);
    terminal.wait_for("1 of 3");
    let folders = std::fs::read_dir(&world.outside).unwrap().map(|entry| entry.unwrap().path().join("feeds"));
    let copy = folders.into_iter().find(|folder| folder.exists()).unwrap();
    let sample = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/feeds");
    let ignored = ["-x", "opencode.json", "-x", "__pycache__", "-x", "feeds.db"];
    let difference = Command::new("diff").arg("-r").args(ignored).arg(sample).arg(copy).output().unwrap();
    assert!(difference.status.success(), "{}", String::from_utf8_lossy(&difference.stdout));
}
