//! What each provider is sent: variants, options, quirks, cache marks and credentials.

use lanyard_model::Request;
use lanyard_testkit::model::{raw, say};
use serde_json::{Value, json};

use crate::{KEY, Talk, read};

/// For each model, what its request holds at JSON pointers. Null means that nothing is there.
#[tokio::test]
async fn each_provider_gets_its_own_dialect() {
    let adaptive = json!({"type": "adaptive", "display": "summarized"});
    let mark = json!({"type": "ephemeral"});
    for (model, expected) in [
        (
            "anthropic/claude-sonnet-5-5#max",
            json!({"/thinking": adaptive, "/output_config/effort": "max", "/temperature": null, "/max_tokens": 64_000,
                "/system/0/cache_control": mark, "/messages/0/content/0/cache_control": null,
                "/messages/2/content/0/cache_control": mark, "/messages/4/content/1/cache_control": mark}),
        ),
        ("anthropic/claude-haiku-4-5", json!({"/thinking": null, "/temperature": 0.5})),
        ("anthropic/claude-opus-9", json!({"/thinking": null, "/temperature": null, "/max_tokens": 32_000})),
        ("anthropic/claude-opus-9#high", json!({"/thinking": adaptive})),
        ("anthropic/claude-haiku-5-5#none", json!({"/thinking": {"type": "disabled"}})),
        (
            "openai/gpt-6.1-sol#high",
            json!({"/reasoning": {"effort": "high", "summary": "auto"}, "/include": ["reasoning.encrypted_content"],
                "/prompt_cache_key": "s", "/temperature": null, "/text/verbosity": "low", "/custom": null}),
        ),
        (
            "google/gemini-3.8-flash#low",
            json!({"/generationConfig/thinkingConfig": {"includeThoughts": true, "thinkingLevel": "LOW"}}),
        ),
        ("google/gemini-2.5-pro#high", json!({"/generationConfig/thinkingConfig/thinkingBudget": 16_000})),
        (
            "amazon-bedrock/global.anthropic.claude-opus-5-5#low",
            json!({"/additionalModelRequestFields": {"thinking": adaptive, "output_config": {"effort": "low"}},
                "/system/1/cachePoint/type": "default", "/messages/4/content/2/cachePoint/type": "default"}),
        ),
        (
            "amazon-bedrock/m",
            json!({"/system/1": null, "/additionalModelRequestFields": null, "/inferenceConfig/temperature": 0.5}),
        ),
        (
            "openrouter/anthropic/claude-sonnet-5.5#high",
            json!({"/reasoning/effort": "high", "/reasoning_effort": null, "/messages/0/content/0/cache_control": mark,
                "/messages/6/content/0/cache_control": mark, "/messages/2/reasoning_content": null}),
        ),
        ("openrouter/openai/gpt-6.1-sol", json!({"/messages/0/content": "Be brief. (first)"})),
        (
            "deepseek/deepseek-v4-pro#max",
            json!({"/thinking/type": "enabled", "/reasoning_effort": "max", "/messages/2/reasoning_content": "Hm.", "/messages/4/reasoning_content": ""}),
        ),
        ("deepseek/deepseek-v4-pro#none", json!({"/thinking/type": "disabled", "/reasoning_effort": null})),
        ("groq/m", json!({"/messages/2/reasoning": "Hm.", "/messages/2/reasoning_content": null, "/custom": null})),
        (
            "mistral/m",
            json!({"/stream_options": null, "/messages/2/content/0/thinking/0/text": "Hm.", "/messages/6/role": "assistant", "/messages/7/role": "user"}),
        ),
        ("xai/grok-4.7#low", json!({"/reasoning_effort": "low", "/max_tokens": 64_000})),
        (
            "moonshotai/kimi-k3",
            json!({"/temperature": null, "/messages/4/reasoning_content": "", "/tools/0/function/parameters/properties":
                {"pair": {"prefixItems": [{}]}, "size": {"anyOf": [{"minimum": 1, "type": "integer"}]}}}),
        ),
        ("zai/glm-5.3", json!({"/thinking": {"type": "enabled", "clear_thinking": false}})),
        (
            "custom/unlisted#high",
            json!({"/max_tokens": null, "/custom": 1, "/verbosity": "low", "/reasoning_effort": "high", "/temperature": 0.5,
                "/stream_options/include_usage": true, "/messages/4/reasoning_content": null, "/prompt_cache_key": null}),
        ),
    ] {
        let mut talk = Talk::with(json!({model.split('/').next().unwrap(): {}}));
        std::sync::Arc::make_mut(&mut talk.tools[0].parameters)["properties"] =
            json!({"pair": {"items": [{}]}, "size": {"type": "integer", "anyOf": [{"minimum": 1}]}});
        talk.ask([read("a").thinking("Hm."), read("b")]);
        talk.step(model).await;
        talk.step(model).await;
        talk.ask([]);
        let options = json!({"textVerbosity": "low", "custom": 1});
        talk.try_step(model, Request { temperature: Some(0.5), options: options.as_object(), ..Request::default() })
            .await
            .unwrap();
        let body = talk.sent().body;
        for (pointer, value) in expected.as_object().unwrap() {
            assert_eq!(body.pointer(pointer).unwrap_or(&Value::Null), value, "{model} at {pointer}");
        }
    }
}

#[tokio::test]
async fn each_package_has_its_path_and_its_header_for_the_key() {
    let bearer = format!("Bearer {KEY}");
    for (package, path, header, value) in [
        ("@ai-sdk/openai-compatible", "/v1/chat/completions", "authorization", &*bearer),
        ("aisdk:@ai-sdk/openai", "/v1/responses", "authorization", &bearer),
        ("@opencode/ai/providers/openai/chat", "/v1/chat/completions", "authorization", &bearer),
        ("@opencode/ai/providers/anthropic", "/v1/messages", "x-api-key", KEY),
        ("@ai-sdk/google", "/v1/models/a:0:streamGenerateContent?alt=sse", "x-goog-api-key", KEY),
        ("@ai-sdk/azure", "/v1/responses", "api-key", KEY),
        ("@ai-sdk/google-vertex/anthropic", "/v1/a:0:streamRawPredict", "authorization", &bearer),
        ("@ai-sdk/amazon-bedrock", "/v1/model/a%3A0/converse-stream", "authorization", &bearer),
    ] {
        let mut talk = Talk::with(json!({"p": {"npm": package}}));
        talk.ask([]);
        talk.step("p/a:0").await;
        let sent = talk.sent();
        assert_eq!((&*sent.path, &*sent.headers[header]), (path, value), "{package}");
        assert_eq!(sent.headers.values().filter(|value| value.contains(KEY)).count(), 1, "{package}");
    }
}

#[tokio::test]
async fn config_layers_reach_the_request_with_the_variant_on_top() {
    let variant = json!({"reasoningEffort": "high", "headers": {"x-variant": "v"}, "body": {"deep": {"b": 3}}});
    let model = json!({"id": "wire", "options": {"reasoningEffort": "low", "own": 1}, "body": {"stream_options": null}, "variants": {"hard": variant}});
    let provider = json!({"options": {"headers": {"x-provider": "p"}}, "body": {"deep": {"a": 1, "b": 2}}, "models": {"nick": model}});
    let mut talk = Talk::with(json!({"p": provider}));
    talk.ask([]);
    let (options, headers) = (json!({"reasoningEffort": "medium"}), [("x-plugin".into(), "h".into())]);
    talk.try_step("p/nick#hard", Request { options: options.as_object(), headers: &headers, ..Request::default() })
        .await
        .unwrap();
    let sent = talk.sent();
    let fields = ["model", "reasoning_effort", "own", "deep", "stream_options"].map(|field| &sent.body[field]);
    assert_eq!(json!(fields), json!(["wire", "high", 1, {"a": 1, "b": 3}, null]));
    assert_eq!(["x-provider", "x-variant", "x-plugin"].map(|name| &*sent.headers[name]), ["p", "v", "h"]);
}

#[tokio::test]
async fn cost_comes_from_the_provider_or_else_the_catalog() {
    let mut talk = Talk::with(json!({"openrouter": {}}));
    let priced = json!({"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": 9, "cost": 0.25}});
    talk.ask([say("Hi.").prompt_tokens(1000), raw(priced.to_string())]);
    let model = "openrouter/anthropic/claude-sonnet-5.5";
    assert_eq!(talk.step(model).await.cost, (1000.0 * 2.0 + 10.0 * 10.0) / 1e6);
    assert_eq!(talk.step(model).await.cost, 0.25);
}

#[tokio::test]
async fn only_the_models_trained_on_patches_prefer_them() {
    let talk = Talk::new();
    for (name, expected) in
        [("gpt-6.1-sol", true), ("openai/gpt-5", true), ("gpt-4.1", false), ("gpt-oss-120b", false), ("m", false)]
    {
        let model = talk.models.resolve(&format!("Chat/{name}").parse().unwrap(), &|_| {}).await.unwrap();
        assert_eq!(model.prefers_patch, expected, "{name}");
    }
}
