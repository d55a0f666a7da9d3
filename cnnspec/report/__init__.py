"""What people read: tables, the diagram and the HTML pages."""
