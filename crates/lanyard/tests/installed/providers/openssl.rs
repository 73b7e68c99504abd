//! TLS with a private authority, and a service account's signature.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use lanyard_testkit::{World, assert_has, wait_for, world};
use serde_json::{Value, json};

fn openssl(world: &World, arguments: &str) {
    let output = world.command_for("openssl").args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_private_authority_is_trusted_only_once_it_is_named() {
    let mut world = world!();
    let new_key = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    openssl(&world, &format!("{new_key} -subj /CN=authority -keyout ca.key -out ca.pem"));
    let leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key";
    openssl(&world, &format!("{new_key} {leaf} -subj /CN=server -keyout server.key -out server.pem"));
    world.write("api.json", json!({"acme": {"models": {"big": {}}}}).to_string());
    let mut command = world.command_for("openssl");
    command.args("s_server -WWW -accept 127.0.0.1:0 -cert server.pem -key server.key".split(' '));
    let server = world.spawn(command);
    let address = || Some(server.out().split_once("ACCEPT ")?.1.split_once('\n')?.0.to_owned());
    wait_for("the TLS server", || address().is_some());
    let url = format!("https://{}", address().unwrap());

    world.user_config(json!({"provider": {"scripted": {"options": {"baseURL": url}}}}));
    assert_has(&world.attempt(&[], []).err, "name its PEM file in SSL_CERT_FILE");
    world.env.insert("OPENCODE_MODELS_URL".into(), url);
    assert_has(&world.lanyard(&["models", "--refresh"]).err, "certificate");
    for variable in ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        world.env.insert(variable.into(), world.path("ca.pem").display().to_string());
        let run = world.lanyard(&["models", "acme", "--refresh"]);
        assert_eq!(run.out, "acme/big\n", "{variable}: {}", run.err);
        world.env.remove(variable);
    }
}

#[test]
fn a_service_account_signs_its_request_for_a_token() {
    let mut world = world!();
    openssl(&world, "genpkey -algorithm RSA -out account.key");
    let token_uri = format!("{}/token", world.model.origin());
    let account = json!({"type": "service_account", "client_email": "robot@example.com", "private_key": world.read("account.key"), "token_uri": token_uri});
    let file = world.write(world.outside.join("account.json"), account.to_string());
    world.env.insert("GOOGLE_APPLICATION_CREDENTIALS".into(), file.display().to_string());
    world.user_config(json!({"model": "google-vertex/gemini-3.8-flash", "provider": {"google-vertex": {"options": {"baseURL": world.model.url()}}}}));
    world.model.page("/token", json!({"access_token": "fresh", "expires_in": 3600}));
    assert_eq!(world.run([]).turns[0].headers["authorization"], "Bearer fresh");

    let form = world.model.visits().into_iter().find(|visit| visit.path == "/token").unwrap().body;
    let (signed, signature) = form.split_once("assertion=").unwrap().1.rsplit_once('.').unwrap();
    world.write("signed", signed);
    world.write("signature", URL_SAFE_NO_PAD.decode(signature).unwrap());
    openssl(&world, "dgst -sha256 -prverify account.key -signature signature signed");
    let claims: Value =
        serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.').unwrap().1).unwrap()).unwrap();
    assert_eq!(json!([claims["iss"], claims["aud"]]), json!(["robot@example.com", token_uri]));
}
