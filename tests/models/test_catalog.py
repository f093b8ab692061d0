import pytest

from proxy.config.loader import built_in_catalog

NAMES = {
    "Qwen/Qwen2.5-Coder-7B-Instruct": "qwen2.5-coder",
    "qwen3:8b": "qwen3",
    "/models/Qwen3-30B-A3B-Thinking-2507-Q4_K_M.gguf": "qwen3-thinking",
    "Qwen3-4B-Instruct-2507": "qwen2.5",
    "unsloth/Qwen3.6-27B-GGUF:Q4_K_M": "qwen3.5",
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B": "deepseek-r1",
    "NousResearch/Hermes-3-Llama-3.1-8B": "hermes-3",
    "nvidia/Llama-3_3-Nemotron-Super-49B-v1": "llama-nemotron",
    "C:\\qwen3\\Meta-Llama-3.1-8B-Instruct.gguf": "llama-3",
    "mistral-small3.2:24b": "mistral-small-3.2",
    "gemma3:4b": "gemma-3",
    "google/gemma-4-31B-it": "gemma-4",
    "Phi-4-mini-instruct": "phi-4-mini",
    "zai-org/GLM-5.2": "glm-5",
    "gpt-oss:20b": "gpt-oss",
    "default": None,
    "gpt-4o": None,
}


@pytest.mark.parametrize(("name", "family"), NAMES.items())
def test_hub_names_tags_and_file_names_find_their_family(name, family):
    assert built_in_catalog().guess_family(name) == family


def test_no_family_is_hidden_behind_an_earlier_one():
    catalog = built_in_catalog()
    for name, family in catalog.families.items():
        assert set(family.tool_format) <= set(catalog.formats)
        for glob in family.match:
            if "[" not in glob:
                assert catalog.guess_family(glob.replace("*", "-").strip("-") + "-" * glob.endswith("-*")) == name
