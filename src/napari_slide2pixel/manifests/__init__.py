"""The lists of slides that users give: manifests, and Open TG-GATEs."""
