//! The providers that work with no config and no catalog, and how each differs from the rest.

use url::Url;

use crate::codec::{Effort, Quirks, Replay};
use crate::http::is_loopback;

pub const COMPATIBLE: &str = "openai-compatible";

pub struct Known {
    pub id: &'static str,
    pub name: &'static str,
    /// As [`package_name`] spells it.
    pub package: &'static str,
    pub api: &'static str,
    /// A variable that replaces `api`, and what is added to its value.
    pub api_variable: Option<(&'static str, &'static str)>,
    /// The variables that can hold its key.
    pub keys: &'static [&'static str],
    /// Variables which show that a cloud account is set up, though they hold no key.
    pub account: &'static [&'static str],
    /// The model to use when the user names none.
    pub model: &'static str,
    /// A server that people run on their own machine.
    pub local: bool,
    pub quirks: Quirks,
}

const BLANK: Known = Known {
    id: "",
    name: "",
    package: COMPATIBLE,
    api: "",
    api_variable: None,
    keys: &[],
    account: &[],
    model: "",
    local: false,
    quirks: Quirks::COMMON,
};

/// For servers that refuse fields which they do not know.
const STRICT: Quirks = Quirks { passes_options: false, ..Quirks::COMMON };
const OPENAI: Quirks =
    Quirks { max_output_field: "max_completion_tokens", replay: Replay::Never, cache_key: true, ..STRICT };
const ZAI: Quirks = Quirks {
    effort: Effort::Switched,
    reasoning_settings: Some(r#"{"thinking": {"type": "enabled", "clear_thinking": false}}"#),
    ..Quirks::COMMON
};
const GOOGLE_ACCOUNT: &[&str] = &["GOOGLE_VERTEX_PROJECT", "GOOGLE_CLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS"];

/// In order of preference for the default model.
pub const KNOWN: &[Known] = &[
    Known {
        id: "anthropic",
        name: "Anthropic",
        package: "anthropic",
        api: "https://api.anthropic.com/v1",
        api_variable: Some(("ANTHROPIC_BASE_URL", "/v1")),
        keys: &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"],
        model: "claude-sonnet-5-5",
        ..BLANK
    },
    Known {
        id: "openai",
        name: "OpenAI",
        package: "openai",
        api: "https://api.openai.com/v1",
        api_variable: Some(("OPENAI_BASE_URL", "")),
        keys: &["OPENAI_API_KEY"],
        model: "gpt-6.1-sol",
        quirks: OPENAI,
        ..BLANK
    },
    Known {
        id: "google",
        name: "Google",
        package: "google",
        api: "https://generativelanguage.googleapis.com/v1beta",
        keys: &["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"],
        model: "gemini-3.8-flash",
        ..BLANK
    },
    Known {
        id: "openrouter",
        name: "OpenRouter",
        package: "openrouter",
        api: "https://openrouter.ai/api/v1",
        keys: &["OPENROUTER_API_KEY"],
        model: "anthropic/claude-sonnet-5.5",
        quirks: Quirks { replay: Replay::Details, effort: Effort::Nested, cache_key: true, ..Quirks::COMMON },
        ..BLANK
    },
    Known {
        id: "opencode",
        name: "OpenCode",
        api: "https://opencode.ai/inference/openai/v1",
        keys: &["OPENCODE_API_KEY"],
        model: "claude-sonnet-5-5",
        quirks: Quirks { cache_key: true, ..Quirks::COMMON },
        ..BLANK
    },
    Known {
        id: "deepseek",
        name: "DeepSeek",
        api: "https://api.deepseek.com",
        keys: &["DEEPSEEK_API_KEY"],
        model: "deepseek-v4-pro",
        quirks: Quirks { replay: Replay::Required, effort: Effort::Switched, ..Quirks::COMMON },
        ..BLANK
    },
    Known {
        id: "xai",
        name: "xAI",
        package: "xai",
        api: "https://api.x.ai/v1",
        keys: &["XAI_API_KEY"],
        model: "grok-4.7",
        quirks: STRICT,
        ..BLANK
    },
    Known {
        id: "moonshotai",
        name: "Moonshot AI",
        api: "https://api.moonshot.ai/v1",
        keys: &["MOONSHOT_API_KEY"],
        model: "kimi-k3",
        quirks: Quirks { replay: Replay::Required, effort: Effort::Switched, narrow_schemas: true, ..Quirks::COMMON },
        ..BLANK
    },
    Known {
        id: "zai",
        name: "Z.AI",
        api: "https://api.z.ai/api/paas/v4",
        keys: &["ZHIPU_API_KEY"],
        model: "glm-5.3",
        quirks: ZAI,
        ..BLANK
    },
    Known {
        id: "zai-coding-plan",
        name: "Z.AI Coding Plan",
        api: "https://api.z.ai/api/coding/paas/v4",
        keys: &["ZHIPU_API_KEY"],
        model: "glm-5.3",
        quirks: ZAI,
        ..BLANK
    },
    Known {
        id: "mistral",
        name: "Mistral",
        package: "mistral",
        api: "https://api.mistral.ai/v1",
        keys: &["MISTRAL_API_KEY"],
        model: "mistral-large-4",
        quirks: Quirks { asks_for_usage: false, replay: Replay::Part, answers_results: true, ..STRICT },
        ..BLANK
    },
    Known {
        id: "groq",
        name: "Groq",
        package: "groq",
        api: "https://api.groq.com/openai/v1",
        keys: &["GROQ_API_KEY"],
        model: "openai/gpt-oss-120b",
        quirks: Quirks { replay: Replay::Field("reasoning"), ..STRICT },
        ..BLANK
    },
    Known {
        id: "azure",
        name: "Azure",
        package: "azure",
        api: "https://${AZURE_RESOURCE_NAME}.openai.azure.com/openai/v1",
        keys: &["AZURE_API_KEY", "AZURE_OPENAI_API_KEY"],
        model: "gpt-6.1-sol",
        quirks: OPENAI,
        ..BLANK
    },
    Known {
        id: "amazon-bedrock",
        name: "Amazon Bedrock",
        package: "amazon-bedrock",
        api: "https://bedrock-runtime.${AWS_REGION}.amazonaws.com",
        keys: &["AWS_BEARER_TOKEN_BEDROCK"],
        account: &["AWS_ACCESS_KEY_ID", "AWS_PROFILE"],
        model: "global.anthropic.claude-sonnet-5-5",
        ..BLANK
    },
    Known {
        id: "google-vertex",
        name: "Vertex",
        package: "google-vertex",
        api: "https://${GOOGLE_VERTEX_ENDPOINT}/v1beta1/projects/${GOOGLE_VERTEX_PROJECT}/locations/${GOOGLE_VERTEX_LOCATION}/publishers/google",
        account: GOOGLE_ACCOUNT,
        model: "gemini-3.8-flash",
        ..BLANK
    },
    Known {
        id: "google-vertex-anthropic",
        name: "Vertex (Anthropic)",
        package: "google-vertex/anthropic",
        api: "https://${GOOGLE_VERTEX_ENDPOINT}/v1/projects/${GOOGLE_VERTEX_PROJECT}/locations/${GOOGLE_VERTEX_LOCATION}/publishers/anthropic/models",
        account: GOOGLE_ACCOUNT,
        model: "claude-sonnet-5-5@default",
        ..BLANK
    },
    // The catalog gives no address for these, since their packages have one built in.
    Known {
        id: "cerebras",
        name: "Cerebras",
        package: "cerebras",
        api: "https://api.cerebras.ai/v1",
        keys: &["CEREBRAS_API_KEY"],
        model: "gpt-oss-120b",
        quirks: Quirks { replay: Replay::Field("reasoning"), ..STRICT },
        ..BLANK
    },
    Known {
        id: "togetherai",
        name: "Together AI",
        package: "togetherai",
        api: "https://api.together.xyz/v1",
        keys: &["TOGETHER_API_KEY"],
        ..BLANK
    },
    Known {
        id: "deepinfra",
        name: "Deep Infra",
        package: "deepinfra",
        api: "https://api.deepinfra.com/v1/openai",
        keys: &["DEEPINFRA_API_KEY"],
        ..BLANK
    },
    Known {
        id: "vercel",
        name: "Vercel AI Gateway",
        package: "gateway",
        api: "https://ai-gateway.vercel.sh/v1",
        keys: &["AI_GATEWAY_API_KEY"],
        ..BLANK
    },
    Known {
        id: "ollama",
        name: "Ollama",
        api: "http://127.0.0.1:11434/v1",
        local: true,
        quirks: Quirks { replay: Replay::Field("reasoning"), ..Quirks::COMMON },
        ..BLANK
    },
    Known {
        id: "llama.cpp",
        name: "llama.cpp",
        api: "http://127.0.0.1:8080/v1",
        keys: &["LLAMA_API_KEY"],
        local: true,
        ..BLANK
    },
    Known {
        id: "lmstudio",
        name: "LM Studio",
        api: "http://127.0.0.1:1234/v1",
        keys: &["LMSTUDIO_API_KEY"],
        local: true,
        ..BLANK
    },
    Known { id: "vllm", name: "vLLM", api: "http://127.0.0.1:8000/v1", keys: &["VLLM_API_KEY"], local: true, ..BLANK },
];

pub fn by_id(id: &str) -> Option<&'static Known> {
    KNOWN.iter().find(|known| known.id == id)
}

/// The provider that a package is made for.
pub fn by_package(package: &str) -> Option<&'static Known> {
    let find = |package: &str| KNOWN.iter().find(|known| known.package == package && package != COMPATIBLE);
    find(package).or_else(|| find(package.rsplit_once('/')?.0))
}

/// The provider at an address, whatever the user has called it.
pub fn by_address(address: &Url) -> Option<&'static Known> {
    KNOWN.iter().find(|known| match is_loopback(address) {
        true => known.local && address.port().is_some_and(|port| known.api.contains(&format!(":{port}/"))),
        false => known.api.split('/').nth(2) == address.host_str(),
    })
}

/// A package's name without its publisher, so that OpenCode 1's and 2's spellings agree.
pub fn package_name(package: &str) -> &str {
    let prefixes = ["aisdk:", "@ai-sdk/", "@opencode/ai/providers/"];
    match prefixes.iter().fold(package, |name, prefix| name.strip_prefix(prefix).unwrap_or(name)) {
        "@openrouter/ai-sdk-provider" => "openrouter",
        "google-vertex/messages" => "google-vertex/anthropic",
        name => name,
    }
}
