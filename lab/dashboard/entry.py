"""The script that ``uda-lab app`` gives to Streamlit."""

from lab.dashboard.shell import main

if __name__ == "__main__":
    main()
