"""The Streamlit pages: widgets and layout, no mathematics."""
