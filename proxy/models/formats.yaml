# Tool formats. `schema.py` explains each key. Rows that share an opener are tried in this order.

# The name is inside the JSON.
hermes: {grammar: json, opener: <tool_call>, closer: </tool_call>, separator: ""}
longcat: {grammar: json, opener: <longcat_tool_call>, closer: </longcat_tool_call>}
internlm:
  grammar: json
  opener: ["<|action_start|><|plugin|>", "<|action_start|> <|plugin|>"]
  closer: <|action_end|>
llama3_json: {grammar: json, opener: <|python_tag|>, separator: ";", bare: answer}
bare_json: {grammar: json, separator: "", bare: answer}
wrapped_json:  # tags that a model makes up
  grammar: json
  opener: [<function>, <tools>, <tool>, <toolcall>]
  closer: [</function>, </tools>, </tool>, </toolcall>]
  separator: ""
  ambiguous: true
granite_20b: {grammar: json, opener: <function_call>, closer: </function_call>}
gigachat3: {grammar: json, opener: ["<|message_sep|>\n\nfunction call<|role_sep|>", "function call<|role_sep|>"], ambiguous: true}
gigachat31: {grammar: json, opener: <|function_call|>}
ergo: {grammar: json, opener: <ctrl3>, closer: <ctrl4>, ambiguous: true}
lfm2_json: {grammar: json, opener: <|tool_call_start|>, closer: <|tool_call_end|>, bracketed: true}
k2_horizon_json:
  grammar: json
  opener: <ifm|tool_calls>
  closer: </ifm|tool_calls>
  call: {open: <ifm|tool_call>, close: </ifm|tool_call>}
mistral_array: {grammar: json, opener: "[TOOL_CALLS]", bracketed: true, ids: nine_characters}
granite3: {grammar: json, opener: [<|tool_call|>, <tool_call>], closer: </tool_call>, bracketed: true}
phi4_mini: {grammar: json, opener: functools, bracketed: true, ambiguous: true}
nemotron_toolcall: {grammar: json, opener: <TOOLCALL>, closer: </TOOLCALL>, bracketed: true}
hunyuan_a13b: {grammar: json, opener: <tool_calls>, closer: </tool_calls>, bracketed: true}
cohere: {grammar: json, opener: <|START_ACTION|>, closer: <|END_ACTION|>, bracketed: true, name_keys: tool_name}
cohere_action:
  grammar: json
  opener: ["Action:\n```json", "Action: ```json"]
  closer: "```"
  bracketed: true
  name_keys: tool_name
  ambiguous: true
apertus: {grammar: json, opener: <|tools_prefix|>, closer: <|tools_suffix|>, bracketed: true, name_keys: []}

# A name, a separator, JSON arguments.
deepseek_v3:
  grammar: named
  opener: <｜tool▁calls▁begin｜>
  closer: <｜tool▁calls▁end｜>
  call: {open: <｜tool▁call▁begin｜>function<｜tool▁sep｜>, name_end: ["```json", "```"], close: ["```", <｜tool▁call▁end｜>]}
deepseek_v31:
  grammar: named
  opener: <｜tool▁calls▁begin｜>
  closer: <｜tool▁calls▁end｜>
  call: {open: <｜tool▁call▁begin｜>, name_end: <｜tool▁sep｜>, close: <｜tool▁call▁end｜>}
kimi_k2:
  grammar: named
  opener: <|tool_calls_section_begin|>
  closer: <|tool_calls_section_end|>
  call: {open: <|tool_call_begin|>, name_end: <|tool_call_argument_begin|>, close: <|tool_call_end|>}
  loose: true
  ids: name_and_count
mistral_args:
  grammar: named
  call: {open: "[TOOL_CALLS]", name_end: "[ARGS]"}
  id_marker: "[CALL_ID]"
  ids: nine_characters
plamo3:
  grammar: named
  opener: <|plamo:begin_tool_requests:plamo|>
  closer: <|plamo:end_tool_requests:plamo|>
  call:
    open: <|plamo:begin_tool_request:plamo|><|plamo:begin_tool_name:plamo|>
    name_end:
      - <|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:constrain|>json<|plamo:msg|>
      - <|plamo:end_tool_name:plamo|><|plamo:begin_tool_arguments:plamo|><|plamo:msg|>
    close: [<|plamo:end_tool_arguments:plamo|>, <|plamo:end_tool_request:plamo|>]
functionary_v32: {grammar: named, opener: ">>>", separator: ">>>", bare: answer, ambiguous: true}
functionary: {grammar: named, call: {open: <function=, name_end: ">", close: </function>}}

# Tagged keys with raw values.
qwen3_xml: &qwen3_xml
  grammar: tagged
  opener: <tool_call>
  closer: </tool_call>
  call: {open: <function=, name_end: ">", close: </function>}
  parameter: {open: <parameter=, name_end: ">", close: </parameter>}
  trim: "\n"
  loose: true
mimo: {<<: *qwen3_xml, trim: "", ambiguous: true}
seed_oss: {<<: *qwen3_xml, opener: <seed:tool_call>, closer: </seed:tool_call>, loose: false}
zaya: {<<: *qwen3_xml, opener: <zyphra_tool_call>, closer: </zyphra_tool_call>, loose: false}
glm45: &glm
  grammar: tagged
  call: {open: <tool_call>, close: </tool_call>}
  parameter: {open: <arg_key>, name_end: </arg_key>, value: <arg_value>, close: </arg_value>}
glm47: *glm
iquest: {<<: *glm, call: {open: <iquest_tool_call>, close: </iquest_tool_call>}}
k2_horizon:
  grammar: tagged
  opener: <ifm|tool_calls>
  closer: </ifm|tool_calls>
  call: {open: <ifm|tool_call>, close: </ifm|tool_call>}
  parameter:
    open: <ifm|arg_key>
    name_end: </ifm|arg_key>
    skip: [<ifm|arg_type>, </ifm|arg_type>]
    value: <ifm|arg_value>
    close: </ifm|arg_value>
hunyuan_v3:
  <<: *glm
  opener: <tool_calls>
  closer: </tool_calls>
  call: {open: <tool_call>, value: <tool_sep>, close: </tool_call>}
  suffixed: true
minimax_m2: &invoke
  grammar: tagged
  opener: <minimax:tool_call>
  closer: </minimax:tool_call>
  call: {open: "<invoke ", name_end: ">", attribute: name, close: </invoke>}
  parameter: {open: "<parameter ", name_end: ">", attribute: name, close: </parameter>}
ernie55: {<<: *invoke, opener: <ernie:tool_call>, closer: </ernie:tool_call>}
dots: {<<: *invoke, opener: <dots_function_call>, closer: </dots_function_call>}
step3:
  grammar: tagged
  opener: <｜tool_calls_begin｜>
  closer: <｜tool_calls_end｜>
  call:
    open: "<｜tool_call_begin｜>function<｜tool_sep｜><steptml:invoke "
    name_end: ">"
    attribute: name
    close: [</steptml:invoke>, <｜tool_call_end｜>]
  parameter: {open: "<steptml:parameter ", name_end: ">", attribute: name, close: </steptml:parameter>}
minimax_m3:
  grammar: tagged
  opener: "]<]minimax[>[<tool_call>"
  closer: "]<]minimax[>[</tool_call>"
  call: {open: "]<]minimax[>[<invoke ", name_end: ">", attribute: name, close: "]<]minimax[>[</invoke>"}
  parameter: {open: "]<]minimax[>[<", name_end: ">", close: "]<]minimax[>[</{name}>"}
  nested: true
deepseek_v32: &dsml
  grammar: tagged
  opener: <｜DSML｜function_calls>
  closer: </｜DSML｜function_calls>
  call: {open: "<｜DSML｜invoke ", name_end: ">", attribute: name, close: </｜DSML｜invoke>}
  parameter: {open: "<｜DSML｜parameter ", name_end: ">", attribute: name, close: </｜DSML｜parameter>}
  text_flag: [string, "true"]
  loose: true
deepseek_v4:
  <<: *dsml
  opener: [<｜DSML｜tool_calls>, <｜DSML｜toolcalls>, <｜DSML｜tool>, <｜DSML｜ tool_calls>]
  closer: [</｜DSML｜tool_calls>, </｜DSML｜toolcalls>, </｜DSML｜tool>, </｜DSML｜ tool_calls>]
deepseek_v41:
  <<: *dsml
  opener: [<｜DSML｜ calls>, <｜DSML｜ tool_calls>]
  closer: [</｜DSML｜ calls>, </｜DSML｜ tool_calls>]
  call: {open: "<｜DSML｜ invoke ", name_end: ">", attribute: name, close: </｜DSML｜ invoke>}
  parameter: {open: "<｜DSML｜ parameter ", name_end: ">", attribute: name, close: </｜DSML｜ parameter>}
gigachat:
  <<: *dsml
  opener: <｜GCML｜tool_calls>
  closer: </｜GCML｜tool_calls>
  call: {open: "<｜GCML｜invoke ", name_end: ">", attribute: name, close: </｜GCML｜invoke>}
  parameter: {open: "<｜GCML｜parameter ", name_end: ">", attribute: name, close: </｜GCML｜parameter>}
kimi_k3:
  grammar: tagged
  opener: <|open|>tools<|sep|>
  closer: <|close|>tools<|sep|>
  call: {open: "<|open|>call ", name_end: <|sep|>, attribute: tool, close: <|close|>call<|sep|>}
  parameter: {open: "<|open|>argument ", name_end: <|sep|>, attribute: key, close: <|close|>argument<|sep|>}
  text_flag: [type, string]
kimi_k3_spaced:  # vLLM may put spaces around special tokens
  grammar: tagged
  opener: <|open|> tools <|sep|>
  closer: <|close|> tools <|sep|>
  call: {open: "<|open|> call ", name_end: <|sep|>, attribute: tool, close: <|close|> call <|sep|>}
  parameter: {open: "<|open|> argument ", name_end: <|sep|>, attribute: key, close: <|close|> argument <|sep|>}
  text_flag: [type, string]
  trim: " "
minicpm5:  # engines lose or garble the space before `name`
  grammar: tagged
  call: {open: <function, name_end: ">", attribute: name, value: <arguments>, close: [</function>, </arguments>]}
  parameter: {open: <param, name_end: ">", attribute: name, close: </param>}
  cdata: true
  checks_keys: true
  ambiguous: true

# Python call syntax.
pythonic: {grammar: python, opener: [<|python_start|>, <|python_tag|>], closer: <|python_end|>, bracketed: true, bare: line}
lfm2: {grammar: python, opener: <|tool_call_start|>, closer: <|tool_call_end|>, bracketed: true, echoed: true}
olmo3: {grammar: python, opener: <function_calls>, closer: </function_calls>, separator: ""}

# Gemma's quoting.
gemma4: {grammar: gemma, opener: <|tool_call>, closer: <tool_call|>, call: {open: "call:"}, quote: <|"|>}
functiongemma:
  grammar: gemma
  opener: <start_function_call>
  closer: <end_function_call>
  call: {open: "call:"}
  quote: <escape>

# Messages with headers. `closer` ends a message, and `call.close` a turn's calls.
harmony: &harmony
  grammar: messages
  opener: [<|start|>, <|channel|>]
  first_opener: to=functions.
  header_marks: [<|channel|>, <|constrain|>]
  header_ends: {<|message|>: by_header}
  channels: {analysis: reasoning, commentary: content, final: content, "": content}
  closer: <|end|>
  call: {close: <|call|>}
spaced_harmony: {<<: *harmony, trim: " ", ambiguous: true}
inkling:
  grammar: messages
  opener: <|message_model|>
  header_ends:
    <|content_thinking|>: reasoning
    <|content_text|>: content
    <|content_invoke_tool_text|>: content
    <|content_tool_error|>: content
    <|content_invoke_tool_json|>: call
  closer: <|end_message|>
  body: {grammar: json, argument_keys: [args, arguments]}
muse:
  grammar: messages
  opener: [<|start|>, to=]
  header_ends: {<|message|>: by_header}
  channels: {self: reasoning, user: content, commentary: content, "": reasoning}
  closer: <|eom|>
  ambiguous: true
  body:
    grammar: tagged
    opener: <atem:function_calls>
    closer: </atem:function_calls>
    call: {open: "<atem:invoke ", name_end: ">", attribute: name, close: </atem:invoke>}
    parameter: {open: "<atem:parameter ", name_end: ">", attribute: name, close: </atem:parameter>}
