//! The watcher by itself, with judges that are scripted.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use lanyard_fence::{Action, Address, Attempt, Bounds, Created, Errno, Fence, Judge, Mode, Program, Ruling};
use tokio::io::AsyncReadExt;

lanyard_fence::helper_in_tests!();

struct Scripted<F>(F);

impl<F: FnMut(&Attempt<'_>) -> Ruling + Send + 'static> Judge for Scripted<F> {
    fn judge(&mut self, attempt: &Attempt<'_>) -> Ruling {
        (self.0)(attempt)
    }
}

/// A folder that is read-only but for `open`, with a closed folder and a hidden file in it.
struct Scene {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scene {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for name in ["open/hidden", "closed/note", "plain/file"] {
            fs::create_dir(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), format!("text of {name}\n")).unwrap();
        }
        Self { root, _folder: folder }
    }

    async fn run(&self, line: &str, judge: impl FnMut(&Attempt<'_>) -> Ruling + Send + 'static) -> String {
        self.run_within(Bounds::default(), line, judge).await
    }

    async fn run_within(
        &self,
        bounds: Bounds,
        line: &str,
        judge: impl FnMut(&Attempt<'_>) -> Ruling + Send + 'static,
    ) -> String {
        let modes = [("open", Mode::Write), ("open/hidden", Mode::Hidden), ("closed", Mode::Closed)];
        let paths = modes.map(|(name, mode)| (self.root.join(name), mode)).into();
        let fence = Fence::default();
        assert!(fence.start().unwrap().watcher, "these tests need a kernel with seccomp's user notifications");
        let mut program = Program::new(["sh", "-c", line], &self.root);
        let bounds = Bounds { paths, ..bounds };
        let mut child = fence.spawn_watched(program.output_only(), &bounds, Box::new(Scripted(judge))).await.unwrap();
        let mut text = String::new();
        child.stdout.take().unwrap().read_to_string(&mut text).await.unwrap();
        text
    }
}

#[tokio::test]
async fn attempts_are_reported_with_their_paths_resolved() {
    let scene = Scene::new();
    let line = "cd open; ln -s ../plain link; cat link/file; mkdir d; echo > d/../a; mv a d/b; exec 3< d/b; \
                chmod 600 /dev/fd/3; echo >> d/b; rm d/b; cat missing ../closed/note";
    let (send, seen) = mpsc::channel();
    let judge = move |attempt: &Attempt<'_>| {
        send.send((attempt.action.clone(), attempt.is_within_bounds)).unwrap();
        Ruling::Proceed
    };
    scene.run(line, judge).await;

    let at = |name: &str| scene.root.join(name);
    let expected = [
        (Action::Create { path: at("open/link"), kind: Created::Symlink }, true),
        (Action::Read(at("plain/file")), true),
        (Action::Create { path: at("open/d"), kind: Created::Folder }, true),
        (Action::Create { path: at("open/a"), kind: Created::File }, true),
        (Action::Rename { from: at("open/a"), to: at("open/d/b"), exchange: false }, true),
        (Action::Read(at("open/d/b")), true),
        (Action::SetAttributes(at("open/d/b")), true),
        (Action::Write { path: at("open/d/b"), also_reads: false }, true),
        (Action::Remove(at("open/d/b")), true),
        (Action::Read(at("closed/note")), false),
    ];
    let is_ours = |(action, _): &(Action, bool)| {
        format!("{action:?}").contains(scene.root.to_str().unwrap()) && !matches!(action, Action::TestWritable(_))
    };
    assert_eq!(seen.try_iter().filter(is_ours).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn what_is_closed_or_hidden_looks_like_a_file_and_cannot_be_opened() {
    let line = "for f in closed/note open/hidden; do test -f $f && cat $f; done";
    let text = Scene::new().run(line, |_| Ruling::Proceed).await;
    assert_eq!(text, "cat: closed/note: Permission denied\ncat: open/hidden: Permission denied\n");
}

#[tokio::test]
async fn a_widened_call_succeeds_beyond_the_bounds() {
    let scene = Scene::new();
    let line = "set -e; umask 027; cat closed/note open/hidden; cd plain; test -w .; mkdir d; echo new > d/a; mv d e; \
                ln e/a hard; ln -s e/a soft; chmod +x soft; touch -d 2020-01-01 hard; mkfifo pipe; rm file; echo ok";
    let widen = |attempt: &Attempt<'_>| if attempt.is_within_bounds { Ruling::Proceed } else { Ruling::Widen };
    assert_eq!(scene.run(line, widen).await, "text of closed/note\ntext of open/hidden\nok\n");

    let listing = "cd plain; stat -c '%n %A %h' hard pipe; stat -c %y hard | cut -c1-4; cat soft; ls";
    let listed = std::process::Command::new("sh").args(["-c", listing]).current_dir(&scene.root).output().unwrap();
    let expected = "hard -rwxr-x--- 2\npipe prw-r----- 1\n2020\nnew\ne\nhard\npipe\nsoft\n";
    assert_eq!(String::from_utf8_lossy(&listed.stdout), expected);
}

#[tokio::test]
async fn a_link_that_appears_after_the_ruling_redirects_nothing() {
    let scene = Scene::new();
    fs::create_dir(scene.root.join("plain/inner")).unwrap();
    let root = scene.root.clone();
    let judge = move |attempt: &Attempt<'_>| match attempt.action {
        Action::Create { .. } => {
            fs::remove_dir(root.join("plain/inner")).unwrap();
            std::os::unix::fs::symlink(root.join("closed"), root.join("plain/inner")).unwrap();
            Ruling::Widen
        }
        _ => Ruling::Proceed,
    };
    let text = scene.run("touch plain/inner/new", judge).await;
    assert!(text.contains("Too many levels of symbolic links"), "{text}");
    assert!(!scene.root.join("closed/new").exists());
}

#[tokio::test]
async fn a_refusal_fails_the_call_and_knows_who_made_it() {
    let (send, seen) = mpsc::channel();
    let judge = move |attempt: &Attempt<'_>| match attempt.action {
        Action::Read(path) if path.ends_with(Path::new("plain/file")) => {
            attempt.caller.pause(&mut || send.send("paused".to_owned()).unwrap());
            send.send(format!("{} {:?}", attempt.caller.program(), attempt.caller.arguments()[1])).unwrap();
            Ruling::Refuse(Errno::PERM)
        }
        _ => Ruling::Proceed,
    };
    assert_eq!(Scene::new().run("cat plain/file", judge).await, "cat: plain/file: Operation not permitted\n");
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), ["paused", "cat \"plain/file\""]);
}

#[tokio::test]
async fn where_servers_are_guarded_a_connection_goes_to_the_socket_that_was_judged() {
    let scene = Scene::new();
    let listen = |name: &str| {
        let listener = std::os::unix::net::UnixListener::bind(scene.root.join(name)).unwrap();
        listener.set_nonblocking(true).unwrap();
        listener
    };
    let (judged, other) = (listen("plain/judged"), listen("plain/other"));
    let root = scene.root.clone();
    let judge = move |attempt: &Attempt<'_>| {
        if matches!(attempt.action, Action::Connect(Address::Unix(path)) if path.ends_with("judged")) {
            fs::rename(root.join("plain/other"), root.join("plain/judged")).unwrap();
        }
        Ruling::Proceed
    };
    let line = "python3 -c 'from socket import *; socket(AF_UNIX).connect(\"plain/judged\")'";
    assert_eq!(scene.run_within(Bounds { local_servers: false, ..Bounds::default() }, line, judge).await, "");
    assert!(judged.accept().is_ok() && other.accept().is_err());
}

#[tokio::test]
async fn a_closed_folder_is_listed_only_by_a_ruling_and_gives_no_way_to_its_files() {
    let scene = Scene::new();
    let refused = "closed\nopen\nplain\nls: cannot open directory 'closed': Permission denied\n";
    assert_eq!(scene.run("ls; ls closed", |_| Ruling::Proceed).await, refused);

    let judge =
        |attempt: &Attempt<'_>| if let Action::List(_) = attempt.action { Ruling::Widen } else { Ruling::Proceed };
    let line = "ls closed; exec 3< closed 4< open 5< plain; cat /dev/fd/3/note /dev/fd/4/hidden; touch /dev/fd/5/new";
    let text = scene.run(line, judge).await;
    assert!(text.starts_with("note\n") && !text.contains("text of"), "{text}");
    assert!(!scene.root.join("plain/new").exists());
}
