"""The round trip of emitted source: g++ builds it on a recorder, and the record is run as aicore.

`building` builds and runs a folder. `record` reads what that wrote, and `calls` turns each call of
the API into an instruction. None of them uses the emitter's code.
"""
