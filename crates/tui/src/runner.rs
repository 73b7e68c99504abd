//! The loop: draw, wait for a key, an event, a reply or a deadline, and draw again. With none of
//! them it sleeps.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use futures::FutureExt;
use lanyard_protocol::{Client, Error, ErrorKind, Result};
use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Signal, kill_current_process_group};
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::time::{Instant, sleep_until};

use crate::app::{App, Effect};
use crate::settings::Settings;
use crate::terminal::{Screen, Terminal};
use crate::{Options, desktop};

pub async fn run(client: Client, mut options: Options) -> Result<()> {
    let failed = |error: io::Error| Error::new(ErrorKind::Internal, format!("Cannot use the terminal: {error}."));
    let settings = Settings::new(&options.settings, &mut options.warnings);
    let signals = Signals::new().map_err(failed)?;
    let terminal = Terminal::open(settings.modes).map_err(failed)?;
    let mut runner = Runner { app: App::new(client, options, settings), terminal, screen: Screen::default(), signals };

    // A panic's message would be lost with the alternate screen, so it is kept until that is left.
    let faults = Arc::new(Mutex::new(Vec::new()));
    let (kept, hook) = (faults.clone(), panic::take_hook());
    panic::set_hook(Box::new(move |fault| kept.lock().push(fault.to_string())));
    let ended = AssertUnwindSafe(runner.run()).catch_unwind().await;
    runner.terminal.leave();
    panic::set_hook(hook);

    let farewell = runner.app.farewell(runner.terminal.size().0).await;
    // A terminal that has hung up cannot be told anything.
    let _ = runner.terminal.write(&farewell);
    if let Some(fault) = faults.lock().first() {
        let message = format!("Lanyard hit a fault of its own. Finished steps are saved; please report it.\n{fault}");
        return Err(Error::new(ErrorKind::Internal, message));
    }
    let is_hang_up = |error: &io::Error| {
        error.kind() == io::ErrorKind::UnexpectedEof || Errno::from_io_error(error) == Some(Errno::IO)
    };
    match ended {
        Ok(Ok(Some(error))) => Err(error),
        Ok(Err(error)) if !is_hang_up(&error) => Err(failed(error)),
        _ => Ok(()),
    }
}

struct Runner {
    app: App,
    terminal: Terminal,
    screen: Screen,
    signals: Signals,
}

impl Runner {
    /// The inner error is why the interface could not start. The outer one is the terminal's.
    async fn run(&mut self) -> io::Result<Option<Error>> {
        let mut size = self.terminal.size();
        loop {
            for effect in self.app.take_effects() {
                match effect {
                    Effect::Exit(error) => return Ok(error),
                    Effect::Write(sequence) => self.terminal.write(&sequence)?,
                    Effect::Repaint => self.screen.forget(),
                    Effect::EditDraft(draft) => {
                        let edited = self.aside(async |_| desktop::edit(&draft).await).await?;
                        self.app.draft_edited(edited);
                    }
                    Effect::Suspend => self.aside(async |_| kill_current_process_group(Signal::TSTP)).await??,
                    Effect::Print(text) => {
                        self.aside(async |terminal| terminal.show_until_enter(&text).await).await??
                    }
                }
            }
            if std::mem::replace(&mut size, self.terminal.size()) != size {
                self.screen.forget();
            }
            let (frame, scrolling) = self.app.draw(size.0, size.1);
            let update = self.screen.update(frame, scrolling, size.0, self.app.theme());
            if !update.is_empty() {
                self.terminal.write(&update)?;
            }
            if !self.wait().await? {
                return Ok(None);
            }
        }
    }

    /// False if a signal says to stop.
    async fn wait(&mut self) -> io::Result<bool> {
        let deadline = self.app.deadline();
        let Signals { resized, stops } = &mut self.signals;
        let [terminate, hangup, interrupt, quit] = stops;
        tokio::select! {
            biased;
            inputs = self.terminal.read() => inputs?.into_iter().for_each(|input| self.app.input(input)),
            _ = terminate.recv() => return Ok(false),
            _ = hangup.recv() => return Ok(false),
            _ = interrupt.recv() => return Ok(false),
            _ = quit.recv() => return Ok(false),
            _ = resized.recv() => self.screen.forget(),
            () = self.app.receive() => {}
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => self.app.tick(),
        }
        Ok(true)
    }

    /// Does `work` on the terminal's ordinary screen.
    async fn aside<T>(&mut self, work: impl AsyncFnOnce(&mut Terminal) -> T) -> io::Result<T> {
        self.terminal.leave();
        let result = work(&mut self.terminal).await;
        self.terminal.enter()?;
        self.screen.forget();
        // A ctrl+c meanwhile was not meant for Lanyard.
        self.signals.stops[2] = signal(SignalKind::interrupt())?;
        Ok(result)
    }
}

struct Signals {
    resized: unix::Signal,
    stops: [unix::Signal; 4],
}

impl Signals {
    fn new() -> io::Result<Self> {
        let [terminate, hangup, interrupt, quit] =
            [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()].map(signal);
        Ok(Self { resized: signal(SignalKind::window_change())?, stops: [terminate?, hangup?, interrupt?, quit?] })
    }
}
