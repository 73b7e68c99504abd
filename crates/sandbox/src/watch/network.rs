//! Attempts to connect: to a host, by way of the proxy, and to servers on this machine.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use lanyard_fence::{Address, Attempt, Errno, HostFilter, Network, Ruling, Server};
use lanyard_host::address::is_private;
use lanyard_host::blocking;
use lanyard_policy::{Access, Operation, PlaceKind, Policy};
use lanyard_protocol::{Action, Effect, FenceLevel};

use super::CommandJudge;
use super::asker::{Asker, Question};
use super::servers::OwnServers;
use super::stops::Weight;
use crate::facts::machine::Reason;
use crate::rights::Rights;

/// Sockets through which the C library looks up names and users, or writes the system's log.
const SYSTEM_SOCKETS: [&str; 6] =
    ["/run/nscd", "/var/run/nscd", "/run/systemd", "/var/lib/sss/pipes", "/run/avahi-daemon", "/dev/log"];
const DNS_PORT: u16 = 53;
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// How much of the network a command gets.
#[derive(Debug, PartialEq, Eq)]
pub enum Extent {
    Open,
    Closed,
    /// Through a proxy, which puts each host to the rules.
    Filtered,
}

impl Extent {
    pub fn of(rights: &Rights) -> Self {
        let general = rights.policy.stance(Action::Network);
        let is_open = |effect| effect == Effect::Allow || (effect == Effect::Ask && rights.is_named());
        let exceptions = rights.policy.exceptions(Action::Network, general.effect);
        if is_open(general.effect) && exceptions.iter().all(|rule| is_open(rule.effect)) {
            Self::Open
        } else if general.effect == Effect::Deny && general.exceptions == 0 {
            Self::Closed
        } else {
            Self::Filtered
        }
    }
}

impl CommandJudge {
    pub(super) fn use_network(&mut self, attempt: &Attempt<'_>) -> Ruling {
        if !attempt.is_within_bounds {
            return self.refuse_network("the network", attempt);
        }
        // A datagram needs no `connect`, so for a command that only inspects, the socket is already the effect.
        if self.network() == Network::Open && self.asker.answers().is_inspecting() {
            let question = Question::new(attempt.caller.program(), Operation::Connect { host: "the network".into() });
            return self.ask(question, attempt.caller).err().unwrap_or(Ruling::Proceed);
        }
        Ruling::Proceed
    }

    pub(super) fn connect(&mut self, address: &Address, attempt: &Attempt<'_>) -> Ruling {
        match address {
            Address::Ip(address) => self.connect_by_ip(*address, attempt),
            Address::Unix(path) => self.connect_to_socket(path, attempt),
            Address::Abstract(_) if self.are_own(&attempt.caller.servers_at(address)) => Ruling::Widen,
            Address::Abstract(name) => {
                let shown = format!("@{}", String::from_utf8_lossy(name).escape_debug());
                let text = || {
                    format!(
                        "The socket {shown} is out of reach in the sandbox. If it is needed, run again with \
                         reach.unfenced."
                    )
                };
                self.asker.mention(Weight::Hint, "abstract", &shown, text);
                Ruling::Refuse(Errno::CONNREFUSED)
            }
        }
    }

    /// Commands under the same rules may use each other's servers.
    pub(super) fn own_servers<T>(&self, with: impl FnOnce(&mut OwnServers) -> T) -> T {
        with(self.shell.memory.lock().servers.entry(self.asker.rights.policy.fingerprint()).or_default())
    }

    /// Several servers can answer to one address, and then the kernel chooses among them.
    fn are_own(&self, servers: &[Server]) -> bool {
        !servers.is_empty() && self.own_servers(|own| servers.iter().all(|server| own.contains(server)))
    }

    fn connect_by_ip(&mut self, address: SocketAddr, attempt: &Attempt<'_>) -> Ruling {
        if !attempt.is_within_bounds {
            return self.refuse_network(&address.to_string(), attempt);
        }
        let is_proxy = self.network() == Network::Proxy(address.port());
        if is_proxy || (self.network() == Network::Open && !self.is_read_only) {
            return Ruling::Proceed;
        }
        match &attempt.caller.servers_at(&Address::Ip(address))[..] {
            [] if self.network() != Network::Open => {
                let text = || {
                    format!(
                        "The sandbox has a loopback interface of its own, so the user's servers are out of reach: {}",
                        reason(&self.asker.rights.policy, "localhost")
                    )
                };
                self.asker.mention(Weight::Hint, "loopback", &address.to_string(), text);
                Ruling::Proceed
            }
            servers @ [_, ..]
                if self.is_read_only && !self.are_own(servers) && !is_way_to_the_network(address.port()) =>
            {
                let address = format!("localhost:{}", address.port());
                let question = Question::new(attempt.caller.program(), Operation::LocalServer { address });
                self.ask(question, attempt.caller).err().unwrap_or(Ruling::Proceed)
            }
            _ => Ruling::Proceed,
        }
    }

    fn connect_to_socket(&mut self, path: &Path, attempt: &Attempt<'_>) -> Ruling {
        let caller = attempt.caller;
        let store = match (self.fixed_reason(path), self.layout().place_kind(path)) {
            (Some(Reason::Agent(store)), _) | (None, PlaceKind::Credentials(store)) => Some(store),
            (None | Some(Reason::Loaded), _) => None,
            // Browsers and libraries look for the desktop's bus as they start, and do without.
            (Some(Reason::Control), _) if path.ends_with("system_bus_socket") || path.ends_with("bus") => {
                let text =
                    || "D-Bus is out of reach in the sandbox. If it is needed, run again with reach.unfenced.".into();
                self.asker.mention(Weight::Hint, "bus", "", text);
                return Ruling::Refuse(Errno::CONNREFUSED);
            }
            (Some(reason), _) => return self.refuse_fixed("connect to", path, reason, caller),
        };
        let is_own = self.are_own(&caller.servers_at(&Address::Unix(path.to_owned())));
        let is_free = self.plan.bounds.local_servers || SYSTEM_SOCKETS.iter().any(|folder| path.starts_with(folder));
        let mut questions = Vec::new();
        if let Some(store) = store.filter(|store| !self.asker.answers().has_store(store)) {
            questions.push(Question::new(caller.program(), Operation::UseStore { store }));
        } else if store.is_none() && !is_own {
            if !attempt.is_within_bounds {
                questions.push(Question::new(caller.program(), Operation::ReachSocket { path: path.to_owned() }));
            }
            if !is_free {
                let address = path.to_string_lossy().into_owned();
                questions.push(Question::new(caller.program(), Operation::LocalServer { address }));
            }
        }
        match questions.into_iter().try_for_each(|question| self.ask(question, caller)) {
            Err(ruling) => ruling,
            Ok(()) if attempt.is_within_bounds => Ruling::Proceed,
            Ok(()) => Ruling::Widen,
        }
    }

    fn refuse_network(&self, subject: &str, attempt: &Attempt<'_>) -> Ruling {
        let text = || {
            let why = match self.network() {
                Network::Proxy(_) if attempt.action != &lanyard_fence::Action::UseNetwork => {
                    "The `network` rule limits hosts, so connections go out only through $HTTPS_PROXY.".into()
                }
                _ => format!("The sandbox has no network: {}", reason(&self.asker.rights.policy, "*")),
            };
            format!("The sandbox stopped this: {} wants to connect to {subject}. {why}", attempt.caller.program())
        };
        self.asker.refuse(Action::Network, "network", subject, text);
        Ruling::Refuse(if self.facts.level == FenceLevel::Full || self.network() == Network::Closed {
            Errno::NETUNREACH
        } else {
            Errno::ACCESS
        })
    }
}

/// Whether a port on this machine is the name server's or the user's own proxy's, which stand for the network.
fn is_way_to_the_network(port: u16) -> bool {
    let proxies = PROXY_VARIABLES.iter().filter_map(|name| url::Url::parse(&lanyard_host::variable(name)?).ok());
    port == DNS_PORT || proxies.into_iter().any(|proxy| proxy.port_or_known_default() == Some(port))
}

/// The `network` rule, as the proxy asks about it: first the name, and then each address that it has.
pub fn host_filter(asker: Arc<Asker>) -> HostFilter {
    Box::new(move |host, address| Box::pin(filter(asker.clone(), host, address)))
}

async fn filter(asker: Arc<Asker>, host: String, address: Option<SocketAddr>) -> Result<(), String> {
    let decide = async |operation| {
        let refusal = asker.decide_async(Question::new("A program", operation)).await;
        refusal.map_err(|refusal| refusal.findings.first().map(|finding| finding.reason.clone()).unwrap_or_default())
    };
    let Some(address) = address else {
        let is_cleared = asker.rights.is_named() && asker.rights.policy.effect(Action::Network, &host) == Effect::Ask;
        return if is_cleared { Ok(()) } else { decide(Operation::Connect { host }).await };
    };
    if !may_lead_to(&asker, &host, address) {
        let why = format!("It leads to {}, which the `network` rule does not allow.", address.ip());
        let text = format!("The sandbox stopped a connection to {host}. {why}");
        blocking(move || asker.refuse(Action::Network, "address", &host, || text.clone())).await;
        return Err(why);
    }
    if address.ip().is_loopback() && asker.rights.is_read_only() {
        decide(Operation::LocalServer { address: format!("localhost:{}", address.port()) }).await?;
    }
    Ok(())
}

/// Whoever owns a name can point it anywhere. So an allowed name is not enough for an address that has a rule
/// of its own, or that is not public.
fn may_lead_to(asker: &Asker, host: &str, address: SocketAddr) -> bool {
    let policy = &asker.rights.policy;
    let ip = address.ip().to_string();
    let rule = |host: &str| policy.judge(&[Access::named(Action::Network, host)], &[]).findings.pop()?.rule;
    if asker.rights.may_connect(&ip) {
        !address.ip().is_loopback() || host == ip || asker.rights.may_connect("localhost")
    } else if host == ip {
        true
    } else if rule(&ip).is_some_and(|rule| rule.pattern != "*") {
        false
    } else {
        // A name that asks has had its own yes by now.
        !is_private(address.ip())
            || (policy.effect(Action::Network, host) == Effect::Ask && host == "localhost")
            || asker.rights.hosts.iter().any(|cleared| cleared == host)
            || rule(host).is_some_and(|rule| rule.pattern == host)
    }
}

impl Rights {
    /// Whether the command may connect to `host` without asking.
    pub fn may_connect(&self, host: &str) -> bool {
        match self.policy.effect(Action::Network, host) {
            Effect::Allow => true,
            Effect::Ask => self.is_named() || self.hosts.iter().any(|cleared| cleared == host),
            Effect::Deny => false,
        }
    }
}

fn reason(policy: &Policy, host: &str) -> String {
    crate::reason(policy, Access::named(Action::Network, host))
}

/// The host that a model means, which it may have given as a URL or with a port.
pub fn host_name(text: &str) -> Option<String> {
    let url = url::Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") }).ok()?;
    let host = url.host_str()?.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    (!host.contains('*')).then_some(host)
}
