"""The dashboard: streamlit run app.py"""

from lab.dashboard.shell import main

main()
