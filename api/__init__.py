"""What `import sfumato` gives."""
