"""The dashboard: streamlit run app.py"""

from lab.dashboard.shell import main

if __name__ == "__main__":
    main()
