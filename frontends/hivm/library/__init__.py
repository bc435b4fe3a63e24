"""The instructions that the vendor's op library issues for each HIVM operation.

They are slow where the library's are, since the point is to time the vendor's code.
docs/vendor-route.md says how they were compared with the library, and where they differ.
"""
