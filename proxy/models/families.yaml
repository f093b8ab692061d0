# Model families. `schema.py` explains each key. The first match wins, so a name that cites two lineages
# (DeepSeek-R1-Distill-Qwen, Hermes-3-Llama) has its row before both.

chatml: &chatml
  stop: [<|im_end|>, <|endoftext|>]
  header: <|im_start|>

deepseek-r1: &deepseek
  match: ["*deepseek-r1*", "*r1-distill*"]
  stop: <｜end▁of▁sentence｜>
  strip: [<｜begin▁of▁sentence｜>, <｜User｜>, <｜Assistant｜>, <｜tool▁outputs▁begin｜>, <｜tool▁outputs▁end｜>]
  thinking: {prefilled: always}
  wrappers: [<｜tool▁output▁begin｜>, <｜tool▁output▁end｜>]
  tool_format: deepseek_v3
deepseek-v4.1: &deepseek4
  <<: *deepseek
  match: "*deepseek-v4.1*"
  strip: [<｜begin▁of▁sentence｜>, <｜User｜>, <｜Assistant｜>, <｜tool▁outputs▁begin｜>, <｜System｜>, <｜latest_reminder｜>]
  thinking: {prefilled: unless_off}
  tool_format: deepseek_v41
deepseek-v4: {<<: *deepseek4, match: "*deepseek-v4*", tool_format: deepseek_v4}
deepseek-v3.2: {<<: *deepseek, match: "*deepseek-v3.2*", thinking: {prefilled: if_asked}, tool_format: deepseek_v32}
deepseek-v3.1: {<<: *deepseek, match: "*deepseek-v3.1*", thinking: {prefilled: if_asked}, tool_format: deepseek_v31}
deepseek-v3: {<<: *deepseek, match: "*deepseek-v3*", thinking: null}

cogito: {match: "*cogito*", thinking: {prefilled: if_asked}}

llama-nemotron:
  <<: &llama3
    stop: [<|eot_id|>, <|eom_id|>, <|end_of_text|>]
    strip: [<|begin_of_text|>, <|end_header_id|>, <|python_tag|>]
    header: <|start_header_id|>
  match: "*llama*nemotron*"
  thinking: {off_phrase: /no_think}
  tool_format: nemotron_toolcall
nemotron-nano-v2:
  match: "*nemotron-nano*v2*"
  stop: <SPECIAL_12>
  header: [<SPECIAL_10>, <SPECIAL_11>]
  thinking: {prefilled: unless_off, off_phrase: /no_think}
  tool_format: nemotron_toolcall
nemotron-3: &xml_thinker
  <<: *chatml
  match: ["*nemotron-3*", "*nemotron3*"]
  thinking: {prefilled: unless_off}
  tool_format: qwen3_xml

hermes-4-llama:
  <<: *llama3
  match: ["*hermes-4*llama*", "*hermes-4-70b*", "*hermes-4-405b*"]
  thinking: {}
  tool_format: hermes
hermes-4: {<<: *chatml, match: ["*hermes-4*", "*hermes4*"], thinking: {}, tool_format: hermes}
hermes-3: {<<: *chatml, match: ["*hermes-[23]*", "*hermes[23]*"], tool_format: hermes}

qwen2.5-coder: {<<: *chatml, match: "*qwen2.5-coder*", tool_format: [hermes, bare_json, wrapped_json]}
qwen3-asr: {<<: *chatml, match: "*qwen3-asr*", thinking: {close: <asr_text>, prefilled: always}}
qwen3-coder: {<<: *chatml, match: "*qwen3-coder*", tool_format: qwen3_xml}
qwen3.5: {<<: *xml_thinker, match: ["*qwen3.[5-9]*", "*qwen4*"]}
qwen3-thinking: {<<: *chatml, match: ["*qwen3*thinking*", "*qwq*"], thinking: {prefilled: always}, tool_format: hermes}
qwen2.5:
  <<: *chatml
  match: ["*qwen2*", "*qwen3*instruct*"]
  strip: [<|vision_start|>, <|vision_end|>, <|image_pad|>, <tool_response>]
  tool_format: hermes
qwen3: {<<: *chatml, match: "*qwen3*", thinking: {}, tool_format: hermes}

functionary-v3.2: {<<: *llama3, match: "*functionary*v3.2*", tool_format: functionary_v32}
firefunction: {<<: *llama3, match: "*firefunction*", tool_format: phi4_mini}
llama-4:
  match: ["*llama-4-*", "*llama4*", "*llama-4"]
  stop: [<|eot|>, <|eom|>, <|end_of_text|>]
  strip: [<|begin_of_text|>, <|header_end|>]
  header: <|header_start|>
  tool_format: [pythonic, llama3_json]
llama-3.2: {<<: *llama3, match: ["*llama-3.2*", "*llama3.2*"], tool_format: [llama3_json, pythonic]}
llama-3: {<<: *llama3, match: ["*llama-3[.-]*", "*llama3*", "*llama-3"], tool_format: llama3_json}

mistral-small-3.2:
  match:
    - "*mistral-small-3.[2-9]*"
    - "*mistral-small3.[2-9]*"
    - "*mistral-small-4*"
    - "*mistral-medium*"
    - "*mistral-large-[34]*"
    - "*devstral*"
    - "*magistral*"
    - "*ministral-3*"
  stop: </s>
  strip: [<s>, "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[SYSTEM_PROMPT]", "[TOOL_CONTENT]", "[MODEL_SETTINGS]"]
  thinking: {open: ["[THINK]", <think>], close: ["[/THINK]", </think>]}
  tool_format: mistral_args
mistral:
  match: ["*mistral*", "*mixtral*", "*ministral*"]
  stop: </s>
  strip: [<s>, "[INST]", "[/INST]", "[AVAILABLE_TOOLS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"]
  tool_format: mistral_array

glm-5.3: &glm
  match: "*glm-5.3*"
  stop: [<|user|>, <|observation|>, <|endoftext|>]
  strip: [<|assistant|>, <|system|>, "[gMASK]", <sop>]
  wrappers: [<|begin_of_box|>, <|end_of_box|>]
  thinking: {prefilled: always}
  tool_format: glm47
glm-5: {<<: *glm, match: ["*glm-5*", "*glm5*"], thinking: {prefilled: unless_off}}
glm-4.7: {<<: *glm, match: ["*glm-4.7*", "*glm4.7*"], thinking: {prefilled: unless_off}}
glm-4.5: {<<: *glm, match: ["*glm-4.[56]*", "*glm4.[56]*"], thinking: {prefilled: if_asked}, tool_format: glm45}

kimi-k3:
  match: "*kimi-k3*"
  stop: [<|end_of_msg|>, <|close|>message<|sep|>, <|close|> message <|sep|>]
  strip: [<|open|>response<|sep|>, <|close|>response<|sep|>, <|open|> response <|sep|>, <|close|> response <|sep|>]
  thinking:
    open: [<|open|>think<|sep|>, <|open|> think <|sep|>]
    close: [<|close|>think<|sep|>, <|close|> think <|sep|>, <|open|>response<|sep|>]
    prefilled: unless_off
  tool_format: [kimi_k3, kimi_k3_spaced]
kimi-k2.5: &kimi
  match: "*kimi-k2.[5-9]*"
  stop: [<|im_end|>, "[EOS]", "[EOT]"]
  strip: <|im_middle|>
  header: [<|im_user|>, <|im_assistant|>, <|im_system|>]
  thinking: {prefilled: unless_off}
  tool_format: kimi_k2
kimi-k2: {<<: *kimi, match: "*kimi-k2*", thinking: {}}

minimax-m3: &minimax
  match: "*minimax-m3*"
  stop: "[e~["
  strip: "]~!b["
  header: "]~b]"
  thinking: {open: <mm:think>, close: </mm:think>, prefilled: if_asked}
  tool_format: minimax_m3
minimax-m2: {<<: *minimax, match: "*minimax-m2*", thinking: {prefilled: always}, tool_format: minimax_m2}

gpt-oss: &harmony
  match: "*gpt-oss*"
  stop: [<|return|>, <|call|>, <|endoftext|>]
  strip: [<|end|>, <|channel|>, <|message|>, <|constrain|>]
  header: <|start|>
  # What is left of the headers where the engine drops special tokens.
  thinking: {open: analysis, close: assistantfinal, wordy: true}
  tool_format: harmony
llm-jp-4: {<<: *harmony, match: "*llm-jp-4*", thinking: null, tool_format: spaced_harmony}

gemma-4:
  match: ["*gemma-4-*", "*gemma4*", "*gemma-4"]
  stop: [<turn|>, <eos>, <|tool_response>]
  strip: [<tool_response|>, <|think|>, <bos>]
  header: <|turn>
  thinking: {open: [<|channel>thought, <|channel>], close: <channel|>, prefilled: if_asked, after_tool_result: if_asked}
  tool_format: gemma4
functiongemma: &gemma
  match: "*functiongemma*"
  stop: [<end_of_turn>, <eos>]
  strip: <bos>
  header: <start_of_turn>
  tool_format: functiongemma
gemma-3: {<<: *gemma, match: ["*gemma-[23]*", "*gemma[23]*"], tool_format: []}

phi-4-mini: &phi3
  match: ["*phi-4-mini*", "*phi4-mini*"]
  stop: [<|end|>, <|endoftext|>]
  strip: [<|user|>, <|assistant|>, <|system|>, <|tool|>, <|/tool|>]
  tool_format: phi4_mini
phi-3: {<<: *phi3, match: ["*phi-3*", "*phi3*"], tool_format: []}
phi-4-reasoning: &phi4
  match: ["*phi-4-reasoning*", "*phi4-reasoning*"]
  stop: <|im_end|>
  strip: <|im_sep|>
  header: <|im_start|>
  thinking: {}
phi-4: {<<: *phi4, match: ["*phi-4*", "*phi4*"], thinking: null}

granite-4.2: {<<: *xml_thinker, match: ["*granite-4.2*", "*granite4.2*"]}
granite-4.0: &granite
  match: ["*granite-4*", "*granite4*"]
  stop: <|end_of_text|>
  strip: <|end_of_role|>
  header: <|start_of_role|>
  tool_format: hermes
granite-20b: {match: "*granite-20b*", stop: <|endoftext|>, tool_format: granite_20b}
granite-3.2:
  <<: *granite
  match: ["*granite-3.2*", "*granite3.2*"]
  thinking:
    open: ["Here is my thought process:", "Here's my thought process:"]
    close: ["Here is my response:", "Here's my response:"]
    wordy: true
  tool_format: granite3
granite-3:
  <<: *granite
  match: ["*granite-3*", "*granite3*"]
  thinking: {answer: [<response>, </response>]}
  tool_format: granite3

command-a-plus: &cohere
  match: ["*command-a-plus*", "north-*", "*/north-*"]
  stop: <|END_OF_TURN_TOKEN|>
  strip: [<|START_OF_TURN_TOKEN|>, <|CHATBOT_TOKEN|>, <|USER_TOKEN|>, <|SYSTEM_TOKEN|>, <|START_RESPONSE|>, <|END_RESPONSE|>, <|START_TEXT|>, <|END_TEXT|>]
  thinking: {open: <|START_THINKING|>, close: <|END_THINKING|>, prefilled: unless_off}
  tool_format: cohere
command-a:
  <<: *cohere
  match: ["*command-a*", "*command-r7b*"]
  thinking: {open: <|START_THINKING|>, close: <|END_THINKING|>}
command-r: {<<: *cohere, match: "*command-r*", thinking: null, tool_format: cohere_action}

lfm3: {<<: *xml_thinker, match: "*lfm3*", thinking: {prefilled: if_asked}}
lfm2.5-prefilled: &lfm
  <<: *chatml
  match: ["*lfm2.5-2.6b*", "*lfm2.5-24b*"]
  strip: <|tool_response_start|>
  thinking: {prefilled: unless_off}
  tool_format: [lfm2, lfm2_json]
lfm2: {<<: *lfm, match: "*lfm2*", thinking: {}}

seed-oss:
  match: "*seed-oss*"
  stop: <seed:eos>
  strip: <seed:pad>
  header: <seed:bos>
  thinking: {open: <seed:think>, close: </seed:think>}
  tool_format: seed_oss
hunyuan-a13b:
  match: "*hunyuan-a13b*"
  stop: <|eos|>
  strip: [<|startoftext|>, <|extra_0|>, <|extra_4|>]
  thinking: {answer: [<answer>, </answer>]}
  tool_format: hunyuan_a13b
hy3:
  match: ["hy[34]*", "*[/-]hy[34]*"]
  stop: <｜hy_eos:opensource｜>
  strip: [<｜hy_User:opensource｜>, <｜hy_Assistant:opensource｜>]
  thinking: {open: [<think:opensource>, <think>], close: [</think:opensource>, </think>], prefilled: if_asked}
  tool_format: hunyuan_v3
olmo-3-think: {<<: *chatml, match: ["*olmo-3*think*", "*olmo3*think*"], thinking: {prefilled: always}}
olmo-3: {<<: *chatml, match: ["*olmo-3*", "*olmo3*"], tool_format: olmo3}
smollm3: {<<: *chatml, match: "*smollm3*", thinking: {off_phrase: /no_think}, tool_format: hermes}
smollm2: {<<: *chatml, match: "*smollm*"}
inkling:
  match: "*inkling*"
  stop: [<|content_model_end_sampling|>, <|endoftext|>]
  strip: [<|message_user|>, <|message_system|>, <|message_tool|>, <|message_model|>, <|end_message|>]
  tool_format: inkling
muse:
  match: ["*muse-glimmer*", "*muse-spark*"]
  stop: [<|eot|>, <|end_of_text|>]
  strip: [<|message|>, <|eom|>]
  header: <|start|>
  tool_format: muse
step-3.5: {<<: *xml_thinker, match: ["*step-3.[57]*", "*step-5*"], thinking: {prefilled: always}}
step-3: {match: ["*step3", "*step3-*", "*step-3-*"], stop: <|EOT|>, thinking: {prefilled: always}, tool_format: step3}

ling-3:
  match: ["*ling-3*", "*ling3*"]
  stop: <|role_end|>
  thinking: {prefilled: unless_off}
  tool_format: glm47
laguna: {match: "*laguna*", stop: </assistant>, thinking: {prefilled: if_asked}, tool_format: glm45}
spark-2.5: {match: ["*spark2.5*", "*spark-2.5*"], thinking: {prefilled: unless_off}, tool_format: glm47}
k2-horizon:
  match: "*k2-horizon*"
  stop: [<|ifm|im_end|>, <|endoftext|>]
  thinking:
    open: [<ifm|think>, <ifm|think_fast>, <ifm|think_faster>]
    close: [</ifm|think>, </ifm|think_fast>, </ifm|think_faster>]
    prefilled: unless_off
  tool_format: [k2_horizon_json, k2_horizon]
reka-edge: {match: "*reka-edge*", thinking: {prefilled: if_asked}, tool_format: hermes}
holo2: {<<: *chatml, match: "*holo2*", thinking: {prefilled: unless_off}, tool_format: hermes}
ernie-4.5-thinking:
  match: "*ernie-4.5*thinking*"
  stop: <|im_end|>
  thinking: {prefilled: always, answer: [<response>, </response>]}
  tool_format: hermes
zaya: {<<: *chatml, match: "*zaya*", thinking: {prefilled: unless_off}, tool_format: zaya}
minicpm5: {<<: *chatml, match: "*minicpm5*", thinking: {prefilled: if_asked}, tool_format: minicpm5}
minicpm-v: {<<: *chatml, match: "*minicpm-v*", thinking: {prefilled: if_asked}}
mimo: {<<: *chatml, match: "*mimo*", thinking: {prefilled: if_asked}, tool_format: mimo}
gigachat-3: {match: ["*gigachat3-*", "*gigachat3.1*", "*gigachat-3-*"], stop: </s>, tool_format: [gigachat3, gigachat31]}
plamo-3:
  match: "*plamo-3*"
  stop: <|plamo:tag|>
  thinking: {open: <|plamo:begin_think:plamo|>, close: <|plamo:end_think:plamo|>, prefilled: if_asked}
  tool_format: plamo3
ergo: {match: ["ergo", "ergo-*"], thinking: {open: <ctrl1>, close: <ctrl2>, prefilled: unless_off}, tool_format: ergo}
apertus:
  match: "*apertus*"
  stop: <|assistant_end|>
  thinking: {open: <|inner_prefix|>, close: <|inner_suffix|>}
  tool_format: apertus
