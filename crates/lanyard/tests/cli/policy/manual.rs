//! The examples in the manual, run on the sample project. A block whose fence names a file is written
//! there, and each `$` line of a `console` block must print what follows it, where `...` is any text.

use lanyard_policy::wildcard;
use lanyard_testkit::world;

fn check(page: &str) {
    let world = world!().with_sample();
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (fence, body) = block.split_once('\n').unwrap();
        if let Some((_, file)) = fence.split_once(' ') {
            world.write(file, body);
        }
        for example in format!("\n{body}").split("\n$ lanyard ").skip(1) {
            let (command, expected) = example.split_once('\n').unwrap();
            let words = shlex::split(command).unwrap();
            let run = world.lanyard(&words.iter().map(String::as_str).collect::<Vec<_>>());
            let printed = run.out.replace(world.project.to_str().unwrap(), "~/feeds");
            // A star in the output is text, not a wildcard.
            let pattern = expected.trim_end().replace('*', "✱").replace("...", "*");
            assert!(
                wildcard::matches(&pattern, &printed.trim_end().replace('*', "✱")),
                "{command} printed\n{printed}{}",
                run.err
            );
            commands += 1;
        }
    }
    assert!(commands >= 4);
}

#[test]
fn permissions_page() {
    check(include_str!("../../../../../docs/permissions.md"));
}

#[test]
fn agents_page() {
    check(include_str!("../../../../../docs/agents.md"));
}

#[test]
fn the_three_postures_hold_on_the_sample_project() {
    use lanyard_testkit::assert_has;
    use lanyard_testkit::model::bash;

    let world = world!().with_sample();
    let fix = || {
        [
            world.look("feeds/key.py"),
            world.edit("feeds/key.py", "return link.strip()", "return canonical(link.strip())"),
        ]
    };
    let original = world.read("feeds/key.py");
    world.write("data/feeds.db", "stars");

    let plan = world.create(".opencode/plans/duplicates.md", "Use the canonical link.\n");
    let run = world.run_with(
        &["--agent", "plan"],
        [bash("python3 -m unittest"), bash("rm data/feeds.db"), plan].into_iter().chain(fix()),
    );
    assert_has(&run.results()[0], "FAILED");
    assert!(world.exists(".opencode/plans/duplicates.md") && world.exists("data/feeds.db"));

    let page = include_str!("../../../../../docs/agents.md");
    world.write("opencode.json", page.split("```jsonc opencode.json").nth(1).unwrap().split("```").next().unwrap());
    world.run_with(&["--continue", "--agent", "build"], fix());
    assert_eq!(world.read("feeds/key.py"), original);
    let run = world.run_with(
        &["--auto"],
        fix().into_iter().chain([bash("python3 -m unittest"), world.create("data/feeds.db", "")]),
    );
    assert_has(&run.results()[2], "OK");
    assert_eq!(world.read("data/feeds.db"), "stars");

    world.lanyard(&[
        "agent",
        "create",
        "--name",
        "audit",
        "--posture",
        "audit",
        "--description",
        "Reviews",
        "--prompt",
        "Review.",
    ]);
    let run = world.run_with(&["--agent", "audit", "--auto"], [bash("git diff"), bash("git checkout feeds")]);
    assert_has(&run.results()[0], "+    return canonical");
    assert_has(&world.read("feeds/key.py"), "return canonical");
}
