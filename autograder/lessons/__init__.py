"""Find and load what is under course/: lessons, their quizzes, and the book's chapters and interactives."""
