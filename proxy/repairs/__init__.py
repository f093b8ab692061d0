"""The repairs, each written once for every protocol, streamed or not. No I/O.

An `Answer` takes a decoder's pieces and gives each choice's to its `Turn`, which reads its `text` and orders its
`calls`. `request` mends a request in chat form.
"""
